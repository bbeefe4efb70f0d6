import { randomUUID } from "node:crypto"
import { Socket } from "node:net"
import { connectAsync } from "mqtt"
import { z } from "zod"
import { serveWithOfficialSdk } from "../officialSdk.ts"

// MQTT 5 and no Nagle delay, as in mqdesk.
const client = await connectAsync(String(process.argv[2]), { protocolVersion: 5, reconnectPeriod: 0 })
if (client.stream instanceof Socket) client.stream.setNoDelay(true)

const inputSchema = { topic: z.string(), payload: z.string(), qos: z.literal([0, 1, 2]) }

serveWithOfficialSdk((server) => {
  server.registerTool(
    "publish",
    { description: "Publishes a message.", inputSchema },
    async ({ topic, payload, qos }) => {
      await client.publishAsync(topic, payload, { qos })
      return { content: [{ type: "text", text: JSON.stringify({ id: randomUUID() }) }] }
    },
  )
})
