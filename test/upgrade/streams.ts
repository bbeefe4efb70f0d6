// A JetStream store as JSON. A copy of nats-server's own files would not last: the server expires
// audit records, ended sessions and idempotency keys by its own clock, which a test can't set back.
import { jetstreamManager } from "@nats-io/jetstream"
import { connect, headers } from "@nats-io/transport-node"

/** Conditions on the original write, which a replay can't meet. */
const writeCondition = /^Nats-(Expected|Batch|Msg-Id)/

const withManager = async (url, use) => {
  const connection = await connect({ servers: url })
  try {
    return await use(await jetstreamManager(connection))
  } finally {
    await connection.close()
  }
}

/** Every stream's configuration, and every message in the order in which it was stored. */
export const dumpStreams = (url) =>
  withManager(url, async (manager) => {
    const streams = await Array.fromAsync(manager.streams.list())
    const messages = []
    for (const { config, state } of streams) {
      for (let seq = 1; seq <= state.last_seq; seq++) {
        const message = await manager.streams.getMessage(config.name, { seq })
        if (message === null) continue
        messages.push({
          time: message.time.getTime(),
          seq,
          subject: message.subject,
          headers: Object.fromEntries(message.header),
          base64: Buffer.from(message.data).toString("base64"),
        })
      }
    }
    return {
      streams: streams.map(({ config }) => config),
      messages: messages.toSorted((a, b) => a.time - b.time),
    }
  })

const replay = async (client, message) => {
  const kept = headers()
  for (const [name, values] of Object.entries(message.headers)) {
    if (!writeCondition.test(name)) for (const value of values) kept.append(name, value)
  }
  const publish = () =>
    client.publish(message.subject, Buffer.from(message.base64, "base64"), { headers: kept })
  // Records refer to each other by sequence number. Streams with gaps keep one message per subject,
  // so repeating a message uses up a gap and leaves nothing in it.
  let stored = await publish()
  while (stored.seq < message.seq) stored = await publish()
}

export const restoreStreams = (url, { streams, messages }) =>
  withManager(url, async (manager) => {
    for (const config of streams) await manager.streams.add(config)
    for (const message of messages) await replay(manager.jetstream(), message)
  })
