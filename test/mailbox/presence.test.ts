import { Schema } from "effect"
import { TestClock } from "effect/testing"
import { describe, expect, it } from "vitest"
import { Buckets } from "../../src/store/Buckets.ts"
import { noEmbeddedBroker } from "../support/app.ts"
import { startRegistry } from "./registrySupport.ts"

const query = "?agent=bob&auto=inbox,presence"

const start = async (settings) => {
  const app = await startRegistry({
    settings: { ...noEmbeddedBroker, mailbox: { presence_timeout_seconds: 20 }, ...settings },
    services: TestClock.layer(),
  })
  const bucket = await app.run(Buckets.use((buckets) => buckets.open("agents", Schema.Unknown)))
  return {
    ...app,
    stored: () => app.run(bucket.entries),
    // The empty write queues behind any heartbeat that is visible but not yet synced.
    pass: async (seconds) => {
      await app.run(bucket.remove("nobody"))
      await app.rpc("ping")
      await app.run(TestClock.adjust(seconds * 1000))
    },
    session: async (url = query) => {
      const id = await app.openSession({ query: url })
      const options = { query: url, headers: { "mcp-session-id": id } }
      await app.rpc("ping", {}, options)
      return { options, end: () => app.endSession(id) }
    },
  }
}

describe("auto=inbox", () => {
  it("makes the inbox before the first calls run", async () => {
    const app = await start()
    const results = await Promise.all([1, 2, 3].map(() => app.call("fetch_messages", {}, { query })))
    for (const result of results) expect(result).toMatchObject({ mail_address: "bob.inbox", messages: [] })
  })

  it("writes nothing for a caller who may not, or in read-only mode", async () => {
    const [app, readOnly] = [await start(), await start({ mcp: { read_only: true } })]
    const unscoped = await app.createKey({ name: "unscoped", scopes: ["publish"] })
    await app.rpc("ping", {}, { query, secret: unscoped.api_secret })
    await app.rpc("ping", {}, { query, ...(await app.member("viewer", "viewer")) })
    await readOnly.rpc("ping", {}, { query })
    for (const each of [app, readOnly])
      expect((await each.call("query_mailbox", { mail_address: "bob.inbox" })).code).toBe("not_found")
  })
})

describe("the audit log", () => {
  const automaticRecords = async (app) => {
    await app.pass(1)
    return (await app.auditRecords())
      .filter(({ operation }) => operation.startsWith("auto="))
      .map(({ operation, access, result }) => `${operation} ${access} ${result}`)
      .toSorted()
  }

  it("has a record for each automatic write, and none where there was nothing to write", async () => {
    const app = await start()
    const session = await app.session()
    await app.pass(5)
    await app.register("bob", "x", {}, session.options)
    expect(await automaticRecords(app)).toEqual(["auto=inbox write ok"])
    await app.pass(5)
    await app.rpc("ping", {}, session.options)
    await session.end()
    expect(await automaticRecords(app)).toEqual([
      "auto=inbox write ok",
      "auto=presence write ok",
      "auto=presence write ok",
    ])
  })

  it("has one refusal in read-only mode, and not one for each request", async () => {
    const app = await start({ mcp: { read_only: true } })
    for (let n = 0; n < 3; n++) await app.rpc("ping", {}, { query })
    await app.pass(1)
    await expect.poll(() => automaticRecords(app)).toEqual(["auto=inbox read FORBIDDEN"])
  })
})

describe("auto=presence", () => {
  it("unregisters when the agent's last session ends", async () => {
    const app = await start()
    const [early, registering] = [await app.session(), await app.session()]
    await app.register("helper", "x", {}, registering.options)
    const late = await app.session()
    for (const session of [registering, late]) {
      await session.end()
      expect(await app.names()).toEqual(["helper"])
    }
    await early.end()
    expect(await app.stored()).toEqual([])
  })

  it("keeps apart the unnamed sessions of one key, and leaves other agents alone", async () => {
    const app = await start()
    const sessions = [
      await app.session("?auto=presence"),
      await app.session("?auto=presence"),
      await app.session(""),
    ]
    for (const [n, { options }] of sessions.entries()) await app.register(`a${n}`, "x", {}, options)
    await sessions[0].end()
    await sessions[2].end()
    expect(await app.names()).toEqual(["a1", "a2"])
    await app.pass(20)
    expect(await app.names()).toEqual(["a2"])
  })

  it("gives throttled heartbeats without a session, and expires after inactivity", async () => {
    const app = await start()
    const stranger = { query, ...(await app.member("stranger")) }
    await app.register("bob", "x", {}, { query })
    const registered = await app.stored()
    await app.pass(4)
    await app.rpc("ping", {}, { query })
    expect(await app.stored()).toEqual(registered)
    await app.pass(11)
    await app.rpc("ping", {}, { query })
    await app.pass(19)
    await app.rpc("ping", {}, stranger)
    expect((await app.discover()).agents).toMatchObject([{ name: "bob", last_seen: 15 }])
    await app.pass(1)
    expect(await app.names()).toEqual([])
    await app.pass(60)
    await expect.poll(app.stored).toEqual([])
  })

  it("counts a parked fetch as activity", async () => {
    const app = await start()
    await app.register("bob", "x", {}, { query })
    const lastSeen = async () => (await app.discover()).agents[0]?.last_seen
    await app.pass(5)
    const parked = app.call("fetch_messages", { wait_seconds: 50 }, { query })
    await expect.poll(lastSeen).toBe(5)
    for (let time = 10; time <= 40; time += 5) {
      await app.pass(5)
      await expect.poll(lastSeen).toBe(time)
    }
    await app.call("send_message", { mail_address: "bob.inbox", payload: "wake" })
    expect((await parked).messages).toHaveLength(1)
    await app.pass(20)
    expect(await app.names()).toEqual([])
  })
})
