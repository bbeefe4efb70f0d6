import { jetstreamManager } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import type { Launcher } from "../Launcher.ts"
import { installCommand, obtainNats } from "./install.ts"
import { startNats } from "./server.ts"

export const launcher: Launcher = {
  installCommand,
  obtain: obtainNats,
  async startSample() {
    const broker = await startNats({ port: 4222 })
    const connection = await connect({ servers: broker.url })
    const manager = await jetstreamManager(connection)
    const client = manager.jetstream()
    await manager.streams.add({ name: "ORDERS", subjects: ["orders.>"] })
    await manager.consumers.add("ORDERS", { durable_name: "billing", ack_policy: "explicit" })
    for (let id = 1; id <= 100; id++)
      await client.publish("orders.created", JSON.stringify({ id, cents: 250 * id }))
    // The consumer stops after a fifth of the stream, so that it lags.
    const billing = await client.consumers.get("ORDERS", "billing")
    for await (const message of await billing.fetch({ max_messages: 20 })) await message.ackAck()
    await connection.close()
    return broker
  },
}
