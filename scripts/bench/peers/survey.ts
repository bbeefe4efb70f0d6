// Answers every call with the result that mqdesk gave, as a constant. It does no broker work at all.
import { readFileSync } from "node:fs"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js"
import type { CallToolResult, ReadResourceResult } from "@modelcontextprotocol/sdk/types.js"
import { z } from "zod"
import { serveWithOfficialSdk } from "../officialSdk.ts"

const [file = "", transport] = process.argv.slice(2)
const results: Record<string, CallToolResult & ReadResourceResult> = JSON.parse(readFileSync(file, "utf8"))

function register(server: McpServer): void {
  for (const [name, result] of Object.entries(results)) {
    if (name.includes("://")) server.registerResource(name, name, {}, () => result)
    else server.registerTool(name, { inputSchema: z.looseObject({}) }, () => result)
  }
}

if (transport === "stdio") {
  const server = new McpServer({ name: "peer", version: "0" })
  register(server)
  await server.connect(new StdioServerTransport())
} else serveWithOfficialSdk(register)
