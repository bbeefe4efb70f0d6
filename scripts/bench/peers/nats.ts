import { jetstream } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { z } from "zod"
import { serveWithOfficialSdk } from "../officialSdk.ts"

const connection = await connect({ servers: String(process.argv[2]), noAsyncTraces: true })
const client = jetstream(connection)
const inputSchema = { subject: z.string(), payload: z.string() }
const reply = (text: string) => ({ content: [{ type: "text" as const, text }] })

serveWithOfficialSdk((server) => {
  server.registerTool("publish", { inputSchema }, async ({ subject, payload }) =>
    reply(JSON.stringify(await client.publish(subject, payload))),
  )
  server.registerTool("request", { inputSchema }, async ({ subject, payload }) =>
    reply((await connection.request(subject, payload)).string()),
  )
})
