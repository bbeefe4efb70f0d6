// Our bridge beside mcp-remote, both in front of one server.
import { loopback } from "../../support/ports.ts"
import { compareThroughput, measureInRounds } from "../compare.ts"
import { connectMcp } from "../mcp.ts"
import { mqdeskMain, startPeer } from "../servers.ts"
import { callOnce, mediansOf, timeMs } from "../single.ts"
import { startMcpRemote, startStdio, type StdioProcess } from "../stdioLoad.ts"
import type { Suite } from "../Suite.ts"

const calling = (relay: StdioProcess, name: string) => (seconds: number) =>
  relay.load("tools/call", () => ({ name }), 16, seconds)

const bridge: Suite = async () => {
  await using server = await startPeer("bridge")
  const url = `http://${loopback}:${server.port}/mcp`
  await using ours = await startStdio([mqdeskMain, "bridge", url])
  await using peer = await startMcpRemote(url)

  const small = await measureInRounds({ ours: calling(ours, "small"), peer: calling(peer, "small") })
  const rss = { ours: await ours.rssMib(), peer: await peer.rssMib() }
  const direct = (await connectMcp(server, "2025-11-25")).callTool("small")
  const alone = await mediansOf(
    {
      direct: () => timeMs(() => callOnce(direct)),
      ours: () => timeMs(() => ours.request("tools/call", { name: "small" })),
      peer: () => timeMs(() => peer.request("tools/call", { name: "small" })),
    },
    3000,
  )
  const large = await measureInRounds(
    { ours: calling(ours, "large"), peer: calling(peer, "large") },
    { rounds: 3, warmUpSeconds: 1 },
  )
  const lower = { atMost: 1 }
  return [
    ...compareThroughput("Small results", small.ours, small.peer, { atLeast: 3 }),
    ...compareThroughput("1 MiB results", large.ours, large.peer).slice(0, 3),
    {
      label: "Latency added to one call (ms)",
      ours: alone.ours - alone.direct,
      peer: alone.peer - alone.direct,
      target: lower,
    },
    { label: "RSS after small results (MiB)", ...rss, target: lower },
    { label: "Start to handshake (ms)", ours: ours.startMs, peer: peer.startMs, target: lower },
  ]
}

export default bridge
