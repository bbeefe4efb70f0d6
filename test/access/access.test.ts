import { mkdirSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { Effect, Redacted } from "effect"
import { TestClock } from "effect/testing"
import { describe, expect, it, onTestFinished } from "vitest"
import { temporaryFolder } from "../../scripts/support/cleanup.ts"
import { Keys } from "../../src/access/Keys.ts"
import { Sqlite } from "../../src/store/sqlite/Sqlite.ts"
import { errorOf, noEmbeddedBroker, startApp } from "../support/app.ts"
import { makeProbe } from "../support/probe.ts"

const ping = { jsonrpc: "2.0", id: 1, method: "ping" }

const start = async (settings, services) => {
  const probe = makeProbe()
  const app = await startApp({ settings, services, layer: probe.layer })
  onTestFinished(app.stop)
  const statusWith = async (authorization) =>
    (await app.post(ping, { secret: null, headers: authorization ? { authorization } : {} })).status
  return { ...app, statusWith, events: probe.events, pass: (time) => app.run(TestClock.adjust(time)) }
}

const basic = (user, secret) => `Basic ${Buffer.from(`${user}:${secret}`).toString("base64")}`

describe("keys", () => {
  it("work as Bearer and Basic, and nothing else does", async () => {
    const app = await start({ operator_key: "an operator's secret" })
    const { api_key, api_secret } = await app.createKey({ name: "a" })
    for (const header of [
      `Bearer ${api_secret}`,
      `bearer  ${api_secret}`,
      basic(api_key, api_secret),
      "Bearer an operator's secret",
    ]) {
      expect(await app.statusWith(header)).toBe(200)
    }
    for (const header of [
      undefined,
      api_secret,
      `Bearer ${api_key}`,
      `Bearer ${api_secret}0`,
      basic("b", api_secret),
      basic(api_key, ""),
      "Basic !",
    ]) {
      expect(await app.statusWith(header)).toBe(401)
    }
    expect(await (await app.post(ping, { secret: null })).json()).toEqual({
      code: "UNAUTHORIZED",
      message: expect.any(String),
    })
  })

  it("are stored hashed", async () => {
    const app = await start()
    const { api_secret } = await app.createKey({ name: "a" })
    const stored = readdirSync(app.folder).map((file) => readFileSync(join(app.folder, file), "latin1"))
    expect(stored.filter((text) => text.includes(api_secret.slice(-64)))).toEqual([])
  })

  it("stop within a second of being revoked or rotated", async () => {
    const app = await start({}, TestClock.layer())
    const [revoked, rotated] = [await app.createKey({ name: "a" }), await app.createKey({ name: "b" })]
    const session = await app.openSession({ secret: rotated.api_secret })
    await app.revokeKey("a")
    const secret = Redacted.value((await app.run(Keys.use((keys) => keys.rotate("b")))).api_secret)
    await app.pass("1 second")
    expect(await app.statusWith(`Bearer ${revoked.api_secret}`)).toBe(401)
    expect(await app.statusWith(`Bearer ${rotated.api_secret}`)).toBe(401)
    expect((await app.post(ping, { secret, headers: { "mcp-session-id": session } })).status).toBe(200)
  })
})

describe("permissions", () => {
  it.each([
    [{}, ["echo"]],
    [{ scopes: ["publish"] }, ["write"]],
    [{ scopes: ["publish", "monitoring"], role: "viewer" }, ["echo"]],
    [{ role: "administrator" }, ["echo", "write"]],
    [{ role: "administrator", scopes: ["mailbox"] }, []],
  ])("a key made with %j reaches %j", async (request, reached) => {
    const app = await start()
    const { api_secret: secret } = await app.createKey({ name: "a", ...request })
    const listed = await app.toolNames({ secret })
    expect(listed).toContain("list_toolsets")
    for (const name of ["echo", "write"]) {
      expect(listed.includes(name)).toBe(reached.includes(name))
      expect((await app.rpc("tools/call", { name }, { secret })).error?.code).toBe(
        reached.includes(name) ? undefined : -32602,
      )
    }
    const readsResources =
      "result" in (await app.rpc("resources/read", { uri: "probe://items/0" }, { secret }))
    expect(readsResources).toBe(reached.includes("echo"))
  })

  it("a key with no scope gets 403", async () => {
    const app = await start()
    expect(
      await app.statusWith(`Bearer ${(await app.createKey({ name: "a", scopes: [] })).api_secret}`),
    ).toBe(403)
  })

  it("read-only mode hides writes and refuses them", async () => {
    const app = await start({ mcp: { read_only: true } })
    expect(await app.toolNames()).not.toContain("write")
    expect(errorOf(await app.callTool("write")).code).toBe("FORBIDDEN")
    expect(app.events).toEqual([])
  })

  it("a disabled endpoint answers 404, and stays healthy", async () => {
    const app = await start({ mcp: { enabled: false } })
    const response = await app.post(ping)
    expect([response.status, (await response.json()).code]).toEqual([404, "NOT_FOUND"])
    expect((await fetch(new URL("/healthz", app.url))).status).toBe(200)
  })
})

it("limits each key's rate, and says when to retry", async () => {
  const app = await start({ limits: { calls_per_second: 4 } }, TestClock.layer())
  for (let call = 0; call < 4; call++) expect((await app.callTool("echo")).isError).toBeUndefined()
  await app.pass("100 millis")
  expect(errorOf(await app.callTool("echo"))).toMatchObject({
    code: "rate_limited",
    retryable: true,
    retry_after_ms: 150,
  })
  expect((await app.rpc("resources/read", { uri: "probe://items/0" })).error.data.code).toBe(
    "resource_rate_limited",
  )
  expect(
    (await app.callTool("echo", {}, { secret: (await app.createKey({ name: "other" })).api_secret })).isError,
  ).toBeUndefined()
  await app.pass("150 millis")
  expect((await app.callTool("echo")).isError).toBeUndefined()
})

describe("the audit log", () => {
  const summary = async (app) =>
    (await app.auditRecords()).map((record) => `${record.operation} ${record.result}`)

  it("has a write before its reply, and reads and refusals within a second, without arguments", async () => {
    const app = await start({}, TestClock.layer())
    await app.callTool("echo", { note: "hunter2" })
    await app.callTool("echo", { count: 0 })
    await app.rpc("tools/call", { name: "nope" })
    await app.callTool("write")
    expect(await summary(app)).toEqual(["write ok"])
    await app.pass("1 second")
    await expect
      .poll(() => summary(app))
      .toEqual(["write ok", "echo ok", "echo invalid_arguments", "nope unknown_tool"])
    expect((await app.auditRecords())[1]).toEqual({
      time: 0,
      access: "read",
      from: "mcp",
      key: app.keyName,
      operation: "echo",
      result: "ok",
      durationMs: 0,
      address: "127.0.0.1",
    })
  })

  it("keeps a bounded number, without letting reads push writes out, for a bounded time", async () => {
    const app = await start(
      { audit: { max_records: 2, max_days: 1 }, ...noEmbeddedBroker },
      TestClock.layer(),
    )
    await app.callTool("write")
    for (let call = 0; call < 5; call++) {
      await app.callTool("echo")
      await app.pass("1 second")
      // Reads that arrive while the disk works share a group, and a group is dropped as a whole.
      await expect
        .poll(async () => (await app.auditRecords()).at(-1))
        .toMatchObject({ operation: "echo", time: call * 1000 })
    }
    await expect.poll(() => summary(app)).toEqual(["write ok", "echo ok", "echo ok"])
    await expect.poll(() => app.pass("25 hours").then(() => summary(app)), { timeout: 30_000 }).toEqual([])
  })

  it("doesn't run a write that it can't record", async () => {
    // Something else in the journal's place leaves only the database.
    const data_dir = temporaryFolder("no-journal")
    mkdirSync(join(data_dir, "audit.journal"))
    const app = await start({ data_dir })
    await app.run(Sqlite.use(({ database }) => Effect.sync(() => database.exec("PRAGMA query_only = ON"))))
    expect(errorOf(await app.callTool("write"))).toMatchObject({
      code: "backend_error",
      message: expect.stringContaining("audit"),
    })
    expect(app.events).toEqual([])
    expect((await app.callTool("echo")).isError).toBeUndefined()
  })
})
