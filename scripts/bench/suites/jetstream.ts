// The JetStream store: sends beside one publish per call, and the rest beside the raw client.
import { jetstreamManager } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { startNats, startNatsCluster } from "../../brokers/nats/server.ts"
import { compareThroughput, measureInRounds } from "../compare.ts"
import { connectMcp } from "../mcp.ts"
import { startMqdesk, startPeer } from "../servers.ts"
import { callOnce, mediansOf, timeMs } from "../single.ts"
import { median } from "../statistics.ts"
import type { Comparison, Suite, Throughput } from "../Suite.ts"

const payload = "x".repeat(256)
const brief = { rounds: 3, seconds: 1 }
const fetchRounds = 100
const fetchSize = 3

/** As many callers as the HTTP load has connections. */
const concurrently =
  (call: () => Promise<unknown>) =>
  async (seconds: number): Promise<Throughput> => {
    const [startedAt, cpuBefore] = [performance.now(), process.cpuUsage()]
    const times: Array<number> = []
    const caller = async () => {
      while (performance.now() < startedAt + seconds * 1000) times.push(await timeMs(call))
    }
    await Promise.all(Array.from({ length: 32 }, caller))
    const elapsedMs = performance.now() - startedAt
    const { user, system } = process.cpuUsage(cpuBefore)
    return {
      callsPerSecond: (times.length / elapsedMs) * 1000,
      p50Ms: median(times),
      p99Ms: times.toSorted((a, b) => a - b)[Math.floor(times.length * 0.99)] ?? NaN,
      generatorCpu: (user + system) / 1000 / elapsedMs,
    }
  }

async function measure(where: string, url: string, num_replicas: number): Promise<Array<Comparison>> {
  await using cleanup = new AsyncDisposableStack()
  const connection = cleanup.adopt(await connect({ servers: url.split(","), noAsyncTraces: true }), (open) =>
    open.close(),
  )
  const manager = await jetstreamManager(connection)
  const raw = manager.jetstream()
  await manager.streams.add({ name: "PEER", subjects: ["peer.>"], num_replicas })
  await using ours = await startMqdesk({ args: ["--store", url, "--serve-mq9", url] })
  await using peer = await startPeer("jetstream", { args: [url] })
  const mcp = await connectMcp(ours, "2025-11-25", "/mcp?auto=create")
  const official = await connectMcp(peer, "2025-11-25")
  for (const name of ["native", "read"]) await callOnce(mcp.callTool("create_mailbox", { name }))

  const toMany = (id: number) => ({ mail_address: `box.${id % 100}`, payload })
  const sendNatively = async (address: string) => {
    const reply = await connection.request(`$mq9.AI.MSG.SEND.${address}`, payload, { timeout: 10_000 })
    if (reply.json<{ error?: string }>().error) throw new Error(`A native send failed: ${reply.string()}`)
  }
  const sends = await measureInRounds(
    {
      one: mcp.callTool("send_message", { mail_address: "one", payload }),
      peer: official.callTool("send_message", toMany),
      many: mcp.callTool("send_message", toMany),
      native: concurrently(() => sendNatively("native")),
      raw: concurrently(() => raw.publish("peer.native", payload)),
    },
    brief,
  )

  for (let round = 0; round < fetchRounds; round++)
    await Promise.all(
      Array.from({ length: fetchSize }, () => [
        sendNatively("read"),
        raw.publish("peer.read", payload),
      ]).flat(),
    )
  await manager.consumers.add("PEER", {
    durable_name: "read",
    filter_subject: "peer.read",
    ack_policy: "explicit",
  })
  const consumer = await raw.consumers.get("PEER", "read")
  const reads = await mediansOf(
    {
      ours: () =>
        timeMs(async () => {
          const { messages } = await callOnce<{ messages: Array<{ msg_id: number }> }>(
            mcp.callTool("fetch_messages", { mail_address: "read", max_messages: fetchSize }),
          )
          await callOnce(
            mcp.callTool("ack_message", {
              mail_address: "read",
              msg_ids: messages.map((each) => each.msg_id),
            }),
          )
        }),
      peer: () =>
        timeMs(async () => {
          const messages = await Array.fromAsync(await consumer.fetch({ max_messages: fetchSize }))
          await Promise.all(messages.map((message) => message.ackAck()))
        }),
    },
    fetchRounds,
  )

  return [
    ...compareThroughput(`${where}, sends to one mailbox`, sends.one, sends.peer, { atLeast: 2 }),
    ...compareThroughput(`${where}, sends to 100 mailboxes`, sends.many, sends.peer, { atLeast: 2 }).slice(
      0,
      1,
    ),
    ...compareThroughput(`${where}, native sends against raw publishes`, sends.native, sends.raw).slice(0, 2),
    { label: `${where}, fetch and ack of ${fetchSize} against a raw consumer (ms)`, ...reads },
  ]
}

const jetstream: Suite = async () => {
  const node = await startNats()
  const alone = await measure("One node", node.url, 1).finally(() => node.stop())
  const cluster = await startNatsCluster()
  return [...alone, ...(await measure("Three nodes", cluster.url, 3).finally(cluster.stop))]
}

export default jetstream
