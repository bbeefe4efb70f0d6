// A page must not cost more as the broker fills. The "peer" is mqdesk holding a tenth as much.
import { once } from "node:events"
import { connect, type Socket } from "node:net"
import { loopback } from "../../support/ports.ts"
import type { Workload } from "../load.ts"
import { connectMcp } from "../mcp.ts"
import { startMqdesk } from "../servers.ts"
import { callOnce, mediansOf, timeMs } from "../single.ts"
import type { Suite } from "../Suite.ts"

const clientsAtOnce = 100
const messagesAtOnce = 1000

const answerOf = async (workload: Workload) =>
  JSON.parse((await callOnce<{ content: [{ text: string }] }>(workload)).content[0].text)

/** A bare socket, since 10,000 mqtt.js clients would take more memory than the server. */
async function connectClient(port: number, id: string, sockets: Array<Socket>) {
  const socket = connect(port, loopback)
  sockets.push(socket)
  // CONNECT for MQTT 3.1.1, with a clean session and no keep-alive.
  socket.write(
    Buffer.from([
      0x10,
      12 + id.length,
      0,
      4,
      ...Buffer.from("MQTT"),
      4,
      2,
      0,
      0,
      0,
      id.length,
      ...Buffer.from(id),
    ]),
  )
  const [connack] = await once(socket, "data", { signal: AbortSignal.timeout(30_000) })
  if (connack[3] !== 0) throw new Error(`The broker refused a client with code ${connack[3]}`)
}

async function filledBroker(stack: AsyncDisposableStack, clients: number, retained: number) {
  const server = stack.use(await startMqdesk({ env: { MQDESK_MQTT__ALLOW_ANONYMOUS: "true" } }))
  const sockets = stack.adopt<Array<Socket>>([], (open) => open.forEach((socket) => socket.destroy()))
  const mcp = await connectMcp(server, "2025-11-25")
  const [{ bind }] = await answerOf(
    (await connectMcp(server, "2025-11-25", "/mcp?toolsets=listeners")).callTool("get_api_v5_listeners"),
  )
  const port = Number(bind.split(":").at(-1))

  for (let from = 0; from < retained; from += messagesAtOnce) {
    const body = Array.from({ length: messagesAtOnce }, (_, n) => ({
      topic: `r/${from + n}`,
      payload: "x",
      retain: true,
    }))
    await callOnce(mcp.callTool("post_api_v5_publish_bulk", { body }))
  }
  for (let from = 0; from < clients; from += clientsAtOnce)
    await Promise.all(
      Array.from({ length: clientsAtOnce }, (_, n) => connectClient(port, `c${from + n}`, sockets)),
    )

  const sampler = async (tool: string, count: number, query = {}) => {
    const workload = mcp.callTool(tool, { query })
    const { meta } = await answerOf(workload)
    if (meta.count !== count) throw new Error(`${tool} counts ${meta.count}, not ${count}`)
    return () => timeMs(() => callOnce(workload))
  }
  return {
    clients: await sampler("get_api_v5_clients", clients),
    noisiest: await sampler("get_api_v5_clients", clients, { sort: "recv_msg" }),
    retained: await sampler("get_api_v5_mqtt_retainer_messages", retained),
  }
}

const pages = [
  ["clients", "A page of 10,000 clients, against 1,000 (ms)"],
  ["noisiest", "The noisiest of 10,000 clients, against 1,000 (ms)"],
  ["retained", "A page of 100,000 retained messages, against 10,000 (ms)"],
] as const

const suite: Suite = async () => {
  await using stack = new AsyncDisposableStack()
  const small = await filledBroker(stack, 1000, 10_000)
  const large = await filledBroker(stack, 10_000, 100_000)
  const comparisons = []
  for (const [page, label] of pages) {
    const times = await mediansOf({ ours: large[page], peer: small[page] })
    // A sort has to read every client, so it has no target.
    comparisons.push({ label, ...times, target: page === "noisiest" ? undefined : { atMost: 3 } })
  }
  return comparisons
}

export default suite
