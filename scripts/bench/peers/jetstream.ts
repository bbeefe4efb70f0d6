import { jetstream } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { z } from "zod"
import { serveWithOfficialSdk } from "../officialSdk.ts"

const client = jetstream(await connect({ servers: String(process.argv[2]).split(","), noAsyncTraces: true }))
const inputSchema = { mail_address: z.string(), payload: z.string() }

serveWithOfficialSdk((server) => {
  server.registerTool(
    "send_message",
    { description: "Sends a message.", inputSchema },
    async ({ mail_address, payload }) => {
      const { seq } = await client.publish(`peer.${mail_address}`, payload)
      return { content: [{ type: "text", text: JSON.stringify({ msg_id: seq }) }] }
    },
  )
})
