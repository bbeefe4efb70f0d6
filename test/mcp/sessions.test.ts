import { rmSync } from "node:fs"
import { Clock, Effect, Layer } from "effect"
import { afterEach, beforeEach, describe, expect, it, onTestFinished } from "vitest"
import { errorOf, startApp, tempFolder } from "../support/app.ts"
import { makeProbe } from "../support/probe.ts"

const ping = { jsonrpc: "2.0", id: 1, method: "ping" }
const inSession = (id, options) => ({ headers: { "mcp-session-id": id }, ...options })
const statusIn = async (app, id, options) => (await app.post(ping, inSession(id, options))).status

describe("a session id", () => {
  it("is bound to its caller, and can't be altered", async () => {
    const app = await startApp()
    onTestFinished(app.stop)
    const id = await app.openSession()
    const other = await app.createKey({ name: "other" })
    expect(await statusIn(app, id)).toBe(200)
    expect(await statusIn(app, id, { secret: other.api_secret })).toBe(404)
    expect((await app.endSession(id, { secret: other.api_secret })).status).toBe(404)
    for (const forged of [id.replace("2025-11-25", "2025-06-18"), `${id}.x`, "é"])
      expect(await statusIn(app, forged)).toBe(404)
  })

  it("outlives a restart, and so does its end", async () => {
    const settings = { data_dir: tempFolder() }
    const first = await startApp({ settings })
    const [kept, ended] = [await first.openSession(), await first.openSession()]
    expect((await first.endSession(ended)).status).toBe(204)
    expect(await statusIn(first, ended)).toBe(404)
    await first.stop()

    const second = await startApp({ settings })
    onTestFinished(() => second.stop().then(() => rmSync(settings.data_dir, { recursive: true })))
    expect(await statusIn(second, kept, { secret: first.secret })).toBe(200)
    expect(await statusIn(second, ended, { secret: first.secret })).toBe(404)
  })

  it("expires after 30 days", async () => {
    // Only the date jumps: a test clock would also run a month of every periodic task.
    const real = Effect.runSync(Clock.Clock)
    let daysAhead = 0
    const clock = Object.assign(Object.create(real), {
      currentTimeMillisUnsafe: () => Date.now() + daysAhead * 86_400_000,
    })
    const app = await startApp({ services: Layer.succeed(Clock.Clock, clock) })
    onTestFinished(app.stop)
    const id = await app.openSession()
    daysAhead = 29
    expect(await statusIn(app, id)).toBe(200)
    daysAhead = 30
    expect(await statusIn(app, id)).toBe(404)
  })
})

describe("a call's resources", () => {
  let app
  let events
  beforeEach(async () => {
    const probe = makeProbe()
    events = probe.events
    app = await startApp({ layer: probe.layer, settings: { http: { shutdown_grace_seconds: 1 } } })
  })
  afterEach(() => app.stop())

  const seen = (event) => expect.poll(() => events, { interval: 5 }).toContain(event)
  const cancel = (requestId, options) =>
    app.post({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId } }, options)

  it("are freed by notifications/cancelled for that session and id alone", async () => {
    const [mine, theirs] = [await app.openSession(), await app.openSession()]
    const held = app.callTool("hold", { label: "mine" }, inSession(mine, { id: 7 }))
    const other = app.callTool("hold", { label: "theirs" }, inSession(theirs, { id: 7 }))
    await Promise.all([seen("open mine"), seen("open theirs")])
    await Promise.all([cancel("7", inSession(mine)), cancel(7)])
    expect(events).toHaveLength(2)

    await cancel(7, inSession(mine))
    expect(events.slice(2)).toEqual(["close mine", "undo mine"])
    expect(await held).toBeUndefined()

    await app.endSession(theirs)
    expect(events.slice(4)).toEqual(["close theirs", "undo theirs", "session end"])
    expect(errorOf(await other).code).toBe("cancelled")
    expect((await app.auditRecords()).map((record) => record.result)).toEqual(["cancelled", "cancelled"])
  })

  it.each(["connect", "connectModern"])(
    "are freed when a client from %s aborts, after progress",
    async (connect) => {
      const client = await app[connect]()
      const abort = new AbortController()
      const options = { signal: abort.signal, onprogress: () => abort.abort() }
      const params = { name: "hold", arguments: { label: "a" } }
      await expect(
        connect === "connect"
          ? client.callTool(params, undefined, options)
          : client.callTool(params, options),
      ).rejects.toThrow(/abort/i)
      await seen("undo a")
      expect(events).toEqual(["open a", "close a", "undo a"])
    },
  )

  it("are freed when the connection drops", async () => {
    const abort = new AbortController()
    const held = app.callTool("hold", { label: "a" }, { signal: abort.signal })
    await seen("open a")
    abort.abort()
    await expect(held).rejects.toThrow(/abort/i)
    await seen("undo a")
    expect(events).toEqual(["open a", "close a", "undo a"])
  })

  it("are undone when a finished call's batch is never answered", async () => {
    const abort = new AbortController()
    const call = (id, name, args) => ({
      jsonrpc: "2.0",
      id,
      method: "tools/call",
      params: { name, arguments: args },
    })
    const batch = app.post([call(1, "write"), call(2, "hold", { label: "a" })], { signal: abort.signal })
    await expect.poll(app.auditRecords).toMatchObject([{ result: "ok" }, { result: "running" }])
    abort.abort()
    await expect(batch).rejects.toThrow(/abort/i)
    await seen("undo write")
  })

  it("are kept when the reply is written", async () => {
    await app.callTool("write")
    await (await app.connect()).callTool({ name: "write" }, undefined, { onprogress: () => {} })
    await app.stop()
    expect(events).toEqual(["write", "write"])
  })

  it("are freed before a timeout is reported", async () => {
    expect(errorOf(await app.callTool("hold_briefly", { label: "a" }))).toMatchObject({
      code: "backend_timeout",
      retryable: true,
    })
    expect(events).toEqual(["open a", "close a", "undo a"])
  })

  it("are freed at shutdown, which first lets waiting calls answer", async () => {
    const waiting = app.callTool("until_stopping")
    const held = app.callTool("hold", { label: "a" }).catch(() => "dropped")
    await Promise.all([seen("waiting"), seen("open a")])
    await app.stop()
    expect((await waiting).structuredContent).toEqual({ done: true })
    expect(await held).toBe("dropped")
    expect(events).toContain("close a")
    expect(app.fiberCount()).toBe(0)
  })
})
