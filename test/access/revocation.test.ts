import { once } from "node:events"
import { request } from "node:http"
import { Duration, Effect, Redacted } from "effect"
import { TestClock } from "effect/testing"
import { connectAsync } from "mqtt"
import { expect, it, onTestFinished, vi } from "vitest"
import { KeyDirectory } from "../../src/access/KeyDirectory.ts"
import { Keys } from "../../src/access/Keys.ts"
import { JetStream } from "../../src/store/jetstream/JetStream.ts"
import { Sqlite } from "../../src/store/sqlite/Sqlite.ts"
import { errorOf, startApp } from "../support/app.ts"
import { describeWithBroker, sharedBroker } from "../support/brokers.ts"
import { makeProbe } from "../support/probe.ts"
import { runCli } from "../support/process.ts"
import { describeWithStoreSettings } from "../support/stores.ts"

const start = async (settings, services) => {
  const { events, layer } = makeProbe()
  const app = await startApp({
    settings: { ...settings, http: { shutdown_grace_seconds: 0 } },
    layer,
    services,
  })
  onTestFinished(app.stop)
  const secretOf = async (name, more) =>
    (await app.createKey({ name, role: "administrator", ...more })).api_secret
  const seen = (event) => expect.poll(() => events).toContain(event)
  return { ...app, events, seen, secretOf, pass: (time) => app.run(TestClock.adjust(time)) }
}

const rotate = (app, name, expires) => app.run(Keys.use((keys) => keys.rotate(name, expires)))
const hold = (id, label, more) => ({
  jsonrpc: "2.0",
  id,
  method: "tools/call",
  params: { name: "hold", arguments: { label }, ...more },
})

describeWithStoreSettings("a key that ends", (emptyStore) => {
  it("stops its calls, batches and streams through their finalizers, and no other key's", async () => {
    const app = await start((await emptyStore()).settings)
    const [revoked, rotated] = [await app.secretOf("revoked"), await app.secretOf("rotated")]
    const text = (body, secret) => app.post(body, { secret }).then((response) => response.text())
    const replies = [
      text(hold(1, "alone"), revoked),
      text([hold(1, "batched")], rotated),
      text(hold(1, "streamed", { _meta: { progressToken: 1 } }), revoked),
    ]
    void text(hold(1, "other")).catch(() => {})
    const labels = ["alone", "batched", "streamed"]
    for (const label of [...labels, "other"]) await app.seen(`open ${label}`)
    await app.revokeKey("revoked")
    await rotate(app, "rotated")
    for (const reply of await Promise.all(replies))
      expect(reply).toMatch(/permission_denied.*revoked or rotated/)
    expect(app.events.filter((event) => !event.startsWith("open")).toSorted()).toEqual([
      ...labels.map((label) => `close ${label}`),
      ...labels.map((label) => `undo ${label}`),
    ])
    const outcomes = (await app.auditRecords()).map(({ access, result }) => `${access} ${result}`)
    expect(outcomes.toSorted()).toEqual([...labels.map(() => "write access_ended"), "write running"])
  })

  it("gets no mail that is sent a second later, and the mail stays for others", async () => {
    const app = await start((await emptyStore()).settings, TestClock.layer())
    const secret = await app.secretOf("reader")
    await app.callTool("create_mailbox", { name: "jobs" })
    const fetch = { mail_address: "jobs", group_name: "all" }
    const waiting = app.callTool("fetch_messages", { ...fetch, wait_seconds: 50 }, { secret })
    await expect.poll(async () => (await app.auditRecords()).at(-1).operation).toBe("fetch_messages")
    await app.revokeKey("reader")
    await app.pass("1 second")
    await app.callTool("send_message", { mail_address: "jobs", payload: "late" })
    expect(errorOf(await waiting).code).toBe("permission_denied")
    expect((await app.callTool("fetch_messages", fetch)).structuredContent.messages).toHaveLength(1)
  })

  it("is refused when its request's body arrives late", async () => {
    const app = await start((await emptyStore()).settings, TestClock.layer())
    const headers = { authorization: `Bearer ${await app.secretOf("slow")}`, expect: "100-continue" }
    const late = ["/mcp", "/api/v5/publish"].map((path) =>
      request(new URL(path, app.url), { method: "POST", headers }),
    )
    await Promise.all(late.map((each) => once(each, "continue")))
    await app.rpc("ping")
    await app.revokeKey("slow")
    await app.pass("1 second")
    for (const each of late.slice(0, app.mqttUrl ? 2 : 1)) {
      const [response] = await once(each.end('{"jsonrpc":"2.0","id":1,"method":"tools/list"}'), "response")
      expect(response.resume().statusCode).toBe(401)
    }
    for (const each of late) each.on("error", () => {}).destroy()
  })

  it("stops its calls if the keys can't be read", async () => {
    const { settings } = await emptyStore()
    const app = await start(settings)
    const waiting = app.callTool("hold", { label: "a" })
    await app.seen("open a")
    await app.run(
      settings.store
        ? JetStream.use(({ manager, nameOf }) =>
            Effect.promise(() => manager.streams.delete(`KV_${nameOf("keys")}`)),
          )
        : Sqlite.use(({ database }) => Effect.sync(() => database.exec("DROP TABLE buckets"))),
    )
    expect(errorOf(await waiting)).toMatchObject({ code: "backend_error", retryable: true })
    expect(app.events).toContain("undo a")
  })

  it("by expiry is refused with that reason, is marked in the directory, and can be renewed", async () => {
    const app = await start((await emptyStore()).settings, TestClock.layer())
    const secret = await app.secretOf("brief", { expires: Duration.seconds(1) })
    const working = async () =>
      (await app.run(KeyDirectory.use((keys) => keys.latest)))
        .filter((key) => !key.isExpired())
        .map((key) => key.caller.name)
    await app.callTool("echo", {}, { secret })
    expect(await working()).toContain("brief")
    await app.pass("2 seconds")
    const refused = await app.post({}, { secret })
    expect([refused.status, (await refused.json()).message]).toEqual([
      401,
      expect.stringContaining("expired"),
    ])
    expect(await working()).not.toContain("brief")
    await expect(rotate(app, "brief")).rejects.toThrow(/--expires/)
    const renewed = Redacted.value((await rotate(app, "brief", Duration.days(1))).api_secret)
    expect((await app.callTool("echo", {}, { secret: renewed })).isError).toBeUndefined()
  })

  it("by --expires stops a waiting call, and is listed with its time", async () => {
    const { settings, env } = await emptyStore()
    const app = await start(settings)
    const keys = (...args) => runCli(["keys", ...args], { env })
    const made = await keys("create", "brief", "--scopes", "publish", "--expires", "2s", "--json")
    const waiting = app.callTool("hold", { label: "a" }, { secret: JSON.parse(made.stdout).api_secret })
    const [listed, bad] = await Promise.all([keys("list", "--json"), keys("create", "b", "--expires", "90")])
    const { created_at, expires_at } = JSON.parse(listed.stdout).find(({ name }) => name === "brief")
    expect(Date.parse(expires_at) - Date.parse(created_at)).toBe(2000)
    expect(bad).toMatchObject({ code: 1, stderr: expect.stringContaining("90d") })
    expect(errorOf(await waiting).message).toContain("expired")
  }, 20_000)
})

it("disconnects and refuses an expired key on the MQTT port", async () => {
  const app = await start({}, TestClock.layer())
  const password = await app.secretOf("brief", { expires: Duration.seconds(1) })
  const connect = () => connectAsync(app.mqttUrl, { username: "brief", password, reconnectPeriod: 0 })
  const client = await connect()
  await app.pass("2 seconds")
  await expect.poll(() => client.connected).toBe(false)
  await expect(connect()).rejects.toThrow(/Bad username or password/)
})

describeWithBroker("nats", "a replica whose reads of the keys go unanswered", () => {
  it("holds back a reply until it learns of the revocation, and then gives the mail back", async () => {
    const store = { url: (await sharedBroker("jetStream")).url, namespace: `silent${process.pid}` }
    const [other, app] = [await start({ store }), await start({ store }, TestClock.layer())]
    const secret = await other.secretOf("reader")
    await other.callTool("create_mailbox", { name: "jobs" })
    const fetch = { mail_address: "jobs", group_name: "all" }
    const waiting = app.callTool("fetch_messages", { ...fetch, wait_seconds: 50 }, { secret })
    await expect.poll(async () => (await app.auditRecords()).map((record) => record.key)).toContain("reader")

    const { streams } = (await app.run(JetStream)).manager
    const [info, silence] = [streams.info.bind(streams), Promise.withResolvers()]
    vi.spyOn(streams, "info").mockImplementation(async (name, options) => {
      if (name.endsWith("_keys")) await silence.promise
      return info(name, options)
    })
    await other.revokeKey("reader")
    await app.pass("1 second")
    await other.callTool("send_message", { mail_address: "jobs", payload: "late" })
    silence.resolve()
    expect(errorOf(await waiting).code).toBe("permission_denied")
    expect((await other.callTool("fetch_messages", fetch)).structuredContent.messages).toHaveLength(1)
  })
})
