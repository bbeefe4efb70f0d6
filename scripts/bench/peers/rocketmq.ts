import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js"
import { z } from "zod"
import { serveWithOfficialSdk } from "../officialSdk.ts"

// The result that mqdesk gave, as a constant.
const result: CallToolResult = JSON.parse(process.env.RESULT ?? "")

serveWithOfficialSdk((server) => {
  const inputSchema = { cluster: z.string(), topic: z.string(), consumer_group: z.string() }
  server.registerTool("rocketmq_get_consumer_lag", { inputSchema }, () => result)
})
