import { once } from "node:events"
import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { get } from "node:https"
import { connect } from "node:net"
import { join } from "node:path"
import { json } from "node:stream/consumers"
import { describe, expect, it, onTestFinished } from "vitest"
import { writeLoopbackCertificate } from "../../scripts/support/certificate.ts"
import { freePort } from "../../scripts/support/ports.ts"
import { errorOf, startApp, tempFolder } from "../support/app.ts"
import { makeProbe } from "../support/probe.ts"
import { startService } from "../support/process.ts"

const ping = { jsonrpc: "2.0", id: 1, method: "ping" }

const start = async (settings) => {
  const probe = makeProbe()
  const app = await startApp({
    layer: probe.layer,
    settings: { ...settings, http: { shutdown_grace_seconds: 0, ...settings?.http } },
  })
  onTestFinished(app.stop)
  return { ...app, seen: (event) => expect.poll(() => probe.events, { timeout: 5000 }).toContain(event) }
}

const folderForTest = () => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

const page = (app, path, secret = app.secret) =>
  fetch(new URL(path, app.url), { headers: { authorization: `Bearer ${secret}` } })

describe("the listener", () => {
  it("serves TLS", async () => {
    const { certFile, keyFile } = await writeLoopbackCertificate(folderForTest())
    const app = await start({ http: { cert_file: certFile, key_file: keyFile } })
    const [response] = await once(
      get(new URL("/readyz", app.url), { ca: readFileSync(certFile) }),
      "response",
    )
    expect(await json(response)).toEqual({ status: "ready" })
  })

  it("refuses to bind beyond loopback in the clear, before it listens", async () => {
    await expect(startApp({ settings: { http: { host: "0.0.0.0" } } })).rejects.toThrow(/behind_tls_proxy/)
  })

  it("stays ready while an outside broker is down", async () => {
    const app = await start({ mqtt: { url: `mqtt://127.0.0.1:${await freePort()}` } })
    expect((await page(app, "/readyz")).status).toBe(200)
  })
})

describe("under overload", () => {
  it("bounds one key's calls and all requests, and recovers", async () => {
    const app = await start({ limits: { calls_in_flight_per_key: 1, requests_in_flight: 2 } })
    const abort = new AbortController()
    const hold = (label, secret) =>
      app.callTool("hold", { label }, { signal: abort.signal, secret }).catch(() => {})
    void hold("a")
    await app.seen("open a")
    expect(errorOf(await app.callTool("echo")).code).toBe("rate_limited")
    void hold("b", (await app.createKey({ name: "other", scopes: ["publish"] })).api_secret)
    await app.seen("open b")
    const shed = await app.post(ping)
    expect([shed.status, shed.headers.get("retry-after"), (await page(app, "/healthz")).status]).toEqual([
      503,
      "1",
      200,
    ])
    abort.abort()
    await Promise.all([app.seen("undo a"), app.seen("undo b")])
    expect((await app.callTool("echo")).isError).toBeUndefined()
  })

  it("refuses large bodies while a slow sender holds the room, then drops that sender", async () => {
    const app = await start({ limits: { request_bytes_in_flight: 150_000, request_receive_seconds: 2 } })
    const slow = connect(Number(new URL(app.url).port), "127.0.0.1")
    slow.write(
      `POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${app.secret}\r\nContent-Length: 100000\r\n\r\n{`,
    )
    const large = () =>
      app.post(JSON.stringify(ping).padEnd(100_000)).then(
        (response) => response.status,
        () => "reset",
      )
    await expect.poll(large).toBe(503)
    expect((await app.post(ping)).status).toBe(200)
    expect((await slow.toArray()).join("")).toMatch(/^HTTP\/1.1 408/)
    await expect.poll(large).toBe(200)
  })

  it("bounds sessions and failed logins, without locking out API keys", async () => {
    const app = await start({
      operator_key: "chosen-by-a-person",
      limits: { sessions_per_minute: 1, failed_logins_per_minute: 2 },
    })
    expect([await app.openSession(), await app.openSession()]).toEqual([expect.any(String), null])
    const statuses = []
    for (const secret of ["a", "b", "c", "chosen-by-a-person", app.secret])
      statuses.push((await app.post(ping, { secret })).status)
    expect(statuses).toEqual([401, 401, 429, 429, 200])
  })
})

it("counts calls, waits and depth at /metrics, for a monitoring key, with bounded labels", async () => {
  const app = await start({
    rocketmq: { clusters: { main: { nameservers: `127.0.0.1:${await freePort()}` } } },
  })
  const headers = { "mcp-session-id": await app.openSession() }
  await app.callTool("echo", {}, { headers })
  await app.callTool("echo", { count: 0 })
  await app.rpc("tools/call", { name: "made up" })
  await app.callTool("send_message", { mail_address: "jobs", payload: "x" }, { query: "?auto=create" })
  void app
    .callTool("fetch_messages", { mail_address: "jobs", reset_to: "latest", wait_seconds: 50 })
    .catch(() => {})
  void app.callTool("subscribe_collect", { topic_filter: "a", qos: 0, timeout_seconds: 30 }).catch(() => {})
  await app.callTool("send_message", { mail_address: "deep", payload: "x" }, { query: "?auto=create" })

  await expect
    .poll(async () => (await (await page(app, "/metrics")).text()).split("\n"))
    .toEqual(
      expect.arrayContaining([
        'mqdesk_calls_total{tool="echo",result="ok"} 1',
        'mqdesk_calls_total{tool="echo",result="invalid_arguments"} 1',
        'mqdesk_calls_total{tool="unknown",result="unknown_tool"} 1',
        'mqdesk_call_duration_seconds_count{tool="echo"} 2',
        'mqdesk_mailbox_depth{mailbox="deep"} 1',
        'mqdesk_rocketmq_cache_events_total{event="hits"} 0',
        ...[
          "sessions_active 1",
          "calls_in_flight 2",
          "mailbox_long_polls_open 1",
          "mqtt_collects_open 1",
        ].map((line) => `mqdesk_${line}`),
      ]),
    )
  const scrapeAs = async (role) => {
    const key = await app.createKey({ name: `${role}-scraper`, role, scopes: ["monitoring"] })
    return (await page(app, "/metrics", key.api_secret)).text()
  }
  const viewed = await scrapeAs("viewer")
  expect(viewed).toContain("mqdesk_mailbox_depth_max 1")
  expect(viewed).not.toContain('"deep"')
  expect(await scrapeAs("administrator")).toContain('mailbox="deep"')
  const { api_secret } = await app.createKey({ name: "sender", scopes: ["publish"] })
  expect([
    (await page(app, "/metrics", api_secret)).status,
    (await page(app, "/metrics", "wrong")).status,
  ]).toEqual([403, 401])
})

it("reads secrets from files, continues traces, logs requests, leaks nothing, and stops cleanly on SIGTERM", async () => {
  const exported = []
  const collector = createServer(async (request, response) => {
    exported.push({ token: request.headers.token, body: await json(request) })
    response.end("{}")
  })
  await once(collector.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => void collector.close())
  const folder = folderForTest()
  const secret = "an-operator-secret"
  writeFileSync(join(folder, "secret"), `\uFEFF${secret}\r\n`)
  const env = {
    MQDESK_OPERATOR_KEY__FILE: join(folder, "secret"),
    MQDESK_TELEMETRY__OTLP_URL: `http://127.0.0.1:${collector.address().port}`,
    MQDESK_TELEMETRY__OTLP_HEADERS__TOKEN: "for-the-collector",
    MQDESK_LOG__LEVEL: "debug",
    MQDESK_LOG__FORMAT: "json",
  }
  const service = await startService(folder, { env, secret })
  const [traceId, parentSpanId] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"]
  await service.callTool(
    "create_mailbox",
    { name: "jobs", desc: "an-argument" },
    { id: "first", headers: { traceparent: `00-${traceId}-${parentSpanId}-01` } },
  )
  const waiting = [
    service.callTool("fetch_messages", { mail_address: "jobs", wait_seconds: 50 }),
    service.callTool("subscribe_collect", { topic_filter: "a", qos: 0, timeout_seconds: 30 }),
  ]
  const metrics = async () => (await page(service, "/metrics")).text()
  await expect.poll(metrics, { timeout: 10_000 }).toMatch(/long_polls_open 1[^]*collects_open 1/)
  const scraped = await metrics()

  const { code, stdout, stderr } = await service.stop()
  expect([code, ...(await Promise.all(waiting)).map((result) => result.structuredContent)]).toMatchObject([
    0,
    { messages: [] },
    { stop_reason: "shutdown" },
  ])
  const spans = exported.flatMap(({ body }) =>
    body.resourceSpans.flatMap((resource) => resource.scopeSpans.flatMap((scope) => scope.spans)),
  )
  expect(spans).toContainEqual(
    expect.objectContaining({ name: "tools/call create_mailbox", traceId, parentSpanId }),
  )
  expect(exported[0].token).toBe("for-the-collector")
  const lines = stderr
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line).annotations)
  expect(lines).toContainEqual(
    expect.objectContaining({
      request_id: "first",
      key: "operator",
      tool: "create_mailbox",
      trace_id: traceId,
    }),
  )
  expect(JSON.stringify([stdout, stderr, scraped, spans])).not.toMatch(
    /an-operator-secret|for-the-collector|an-argument/,
  )
})
