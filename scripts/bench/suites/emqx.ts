// Listing the tools of EMQX's OpenAPI document, which EMQX_OPENAPI names. There is no peer.
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { gunzipSync } from "node:zlib"
import { loopback } from "../../support/ports.ts"
import { measureInRounds } from "../compare.ts"
import { connectMcp } from "../mcp.ts"
import { startMqdesk } from "../servers.ts"
import { callOnce } from "../single.ts"
import type { Suite } from "../Suite.ts"

const emqx: Suite = async () => {
  const file = process.env.EMQX_OPENAPI
  if (!file) {
    console.log("Skipped: set EMQX_OPENAPI to EMQX's gzipped OpenAPI document.")
    return []
  }
  const document = gunzipSync(readFileSync(file))
  await using broker = createServer((_, response) => response.end(document)).listen(0, loopback)
  await once(broker, "listening")
  const { port } = broker.address() as AddressInfo
  await using ours = await startMqdesk({ args: ["--mqtt-api", `http://${loopback}:${port}`] })
  const list = (await connectMcp(ours, "2025-11-25", "/mcp?toolsets=all")).request("tools/list", {})
  const listed = await callOnce<{ tools: ReadonlyArray<unknown> }>(list)
  const results = await measureInRounds(
    { list },
    { connections: 1, warmUpSeconds: 0.5, rounds: 3, seconds: 1 },
  )
  return [
    { label: "Tools listed", ours: listed.tools.length },
    { label: "List size (KB)", ours: Buffer.byteLength(JSON.stringify(listed)) / 1000 },
    { label: "Lists/s", ours: results.list.callsPerSecond },
    { label: "p50 (ms)", ours: results.list.p50Ms },
    { label: "p99 (ms)", ours: results.list.p99Ms },
    { label: "RSS after load (MiB)", ours: await ours.rssMib() },
  ]
}

export default emqx
