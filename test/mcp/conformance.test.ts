import { execFile } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { createServer, request } from "node:http"
import { join } from "node:path"
import { afterAll, beforeAll, expect, it } from "vitest"
import { startApp } from "../support/app.ts"
import { fixture } from "./conformanceFixture.ts"

const suite = join(import.meta.dirname, "../../node_modules/@modelcontextprotocol/conformance")

// Scenarios for features that mqdesk doesn't advertise.
const unadvertised = /logging|sampling|elicitation|input-required|resources-(un)?subscribe/

let app
let relay

beforeAll(async () => {
  app = await startApp({ layer: fixture })
  // The suite can't send a key, so a relay adds one and changes nothing else.
  relay = createServer((incoming, outgoing) => {
    const headers = { ...incoming.headers, authorization: `Bearer ${app.secret}` }
    const upstream = request(app.url, { method: incoming.method, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    )
    incoming.pipe(upstream.on("error", () => outgoing.destroy()))
  })
  await once(relay.listen(0, "127.0.0.1"), "listening")
})

afterAll(async () => {
  relay.close().closeAllConnections()
  await app.stop()
})

const requiredScenarios = (revision) => {
  const requirements = readFileSync(join(suite, `requirements/${revision}.yaml`), "utf8")
  return [.../^server:\n([^]*?)^client:/m.exec(requirements)[1].matchAll(/^\s+- (\S+)/gm)].map(
    (match) => match[1],
  )
}

it.each(["2025-11-25", "2026-07-28"])("passes the server scenarios that %s requires", async (revision) => {
  const url = `http://127.0.0.1:${relay.address().port}/mcp`
  const args = [
    join(suite, "dist/index.js"),
    "server",
    "--url",
    url,
    "--requirements",
    revision,
    "-o",
    app.folder,
  ]
  const output = await new Promise((resolve) =>
    execFile(process.execPath, args, { maxBuffer: 1 << 26 }, (_, stdout) => resolve(stdout)),
  )
  const wanted = requiredScenarios(revision).filter((name) => !unadvertised.test(name))
  expect(wanted.length).toBeGreaterThan(20)
  expect(wanted.filter((name) => !output.includes(`✓ ${name}:`))).toEqual([])
})
