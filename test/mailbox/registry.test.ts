import { rmSync } from "node:fs"
import { join } from "node:path"
import { Effect, Schema } from "effect"
import { describe, expect, it, onTestFinished } from "vitest"
import { run } from "../../scripts/support/programs.ts"
import { KeyDirectory } from "../../src/access/KeyDirectory.ts"
import { Agent } from "../../src/plugins/mailbox/registry/Agent.ts"
import { Registry } from "../../src/plugins/mailbox/registry/Registry.ts"
import { Buckets } from "../../src/store/Buckets.ts"
import { startApp, tempFolder } from "../support/app.ts"
import { startRegistry, withAgents } from "./registrySupport.ts"

const openBucket = (app, name, schema) => app.run(Buckets.use((buckets) => buckets.open(name, schema)))

describe("the registry", () => {
  it("replaces an agent that registers again, in search too", async () => {
    const app = await startRegistry()
    await app.register("a", "Bakes bread", { tags: ["food"] })
    expect(await app.names("bread")).toEqual(["a"])
    await app.register("a", "Repairs bicycles")
    expect([await app.names("bread"), await app.names("tag:food"), await app.names("bicycle")]).toEqual([
      [],
      [],
      ["a"],
    ])
    expect(await app.call("unregister_agent", { name: "a" })).toEqual({ name: "a", unregistered: true })
    expect(await app.call("unregister_agent", { name: "a" })).toEqual({ name: "a", unregistered: false })
    expect(await app.names("bicycle")).toEqual([])
  })

  it("lets only the registering key change, report or remove an agent", async () => {
    const app = await startRegistry()
    await app.register("a", "mine", {}, await app.member("owner"))
    const other = await app.member("other")
    for (const options of [other, {}])
      expect((await app.register("a", "theirs", {}, options)).code).toBe("conflict")
    expect((await app.call("unregister_agent", { name: "a" }, other)).code).toBe("permission_denied")
    const keys = await app.run(KeyDirectory.use((directory) => directory.latest))
    const ownerOf = (name) => keys.find(({ caller }) => caller.name === name).caller.owner
    const report = (name, key) =>
      app.run(
        Registry.use((registry) =>
          registry.report({ name, report_info: key }, { owner: ownerOf(key), agent: key }),
        ).pipe(Effect.catch(Effect.succeed)),
      )
    expect(await report("a", "owner")).toEqual({ name: "a" })
    expect((await report("a", "other")).reason).toBe("forbidden")
    expect((await report("b", "owner")).reason).toBe("not_found")
    expect((await app.discover()).agents).toMatchObject([
      { agent_info: "mine", registered_by: "owner", report_info: "owner" },
    ])
  })

  it("gives a contested name to one key", async () => {
    const app = await startRegistry()
    const keys = await Promise.all(["k1", "k2", "k3", "k4"].map((name) => app.member(name)))
    const results = await Promise.all(keys.map((key) => app.register("a", "x", {}, key)))
    expect(results.map((result) => result.code ?? "won").toSorted()).toEqual([
      "conflict",
      "conflict",
      "conflict",
      "won",
    ])
  })

  it("takes the mailbox from the argument, the card, or the caller's own inbox", async () => {
    const app = await startRegistry()
    const bob = { query: "?agent=bob" }
    expect(await app.register("a", "x", {}, bob)).toMatchObject({
      mailbox: null,
      hint: expect.stringContaining("create_mailbox"),
    })
    await app.call("create_mailbox", { name: "bob.inbox" })
    expect((await app.register("a", "x", {}, bob)).mailbox).toBe("bob.inbox")
    expect((await app.register("b", "x", {}, await app.member("other"))).mailbox).toBeNull()
    expect((await app.register("a", '{"mailbox":"card"}', {}, bob)).mailbox).toBe("card")
    expect((await app.register("a", '{"mailbox":"card"}', { mailbox: "given" }, bob)).mailbox).toBe("given")
    expect((await app.register("a", '{"mailbox":"Not One"}')).code).toBe("invalid_arguments")
  })

  it("holds its limit against simultaneous registrations, and still takes updates", async () => {
    const app = await startRegistry({ settings: { mailbox: { max_agents: 3 } } })
    const results = await Promise.all([..."abcdefgh"].map((name) => app.register(name, "x")))
    expect(results.filter((result) => result.message?.includes("limit"))).toHaveLength(5)
    expect((await app.register((await app.names())[0], "y")).registered).toBe(true)
  })

  it.each([
    ["agents", { max_agents: 100 }],
    ["bytes", { max_registry_bytes: 1000 }],
  ])("keeps a margin of %s for other keys when one has taken all", async (_, mailbox) => {
    const app = await startRegistry({ settings: { mailbox } })
    const registered = async (keys, prefix) => {
      const register = (key, n) => app.register(`${prefix}${n}`, "x".repeat(10), {}, key)
      return (await Promise.all(keys.map(register))).filter((result) => result.registered).length
    }
    expect(await registered(Array(105).fill(await app.member("greedy")), "a")).toBe(100)
    expect(await registered(Array(3).fill(await app.member("modest")), "b")).toBe(1)
    const others = await Promise.all([..."abcdefghijk"].map((name) => app.member(`key${name}`)))
    expect(await registered(others, "c")).toBe(9)
  })

  it("outlives a restart", async () => {
    const settings = { data_dir: tempFolder() }
    onTestFinished(() => rmSync(settings.data_dir, { recursive: true }))
    const first = withAgents(await startApp({ settings }))
    await first.register("a", "Bakes bread")
    await first.stop()
    expect(await (await startRegistry({ settings })).names("baking")).toEqual(["a"])
  })

  it("follows another writer, however far behind it falls", async () => {
    const app = await startRegistry()
    await Promise.all(["a", "b"].map((name) => app.register(name, "Bakes bread")))
    const bucket = await openBucket(app, "agents", Agent)
    const { value } = await app.run(bucket.get("a"))
    await app.run(Effect.all([bucket.put("c", value), bucket.remove("a")]))
    expect((await app.names("bread")).toSorted()).toEqual(["b", "c"])
    await app.run(bucket.remove("b"))
    await app.run(
      Effect.all(
        Array.from({ length: 10_001 }, () => bucket.put("d", value)),
        { concurrency: "unbounded" },
      ),
    )
    await app.run(bucket.remove("d"))
    expect(await app.names("bread")).toEqual(["c"])
  })
})

it("a bucket reports only what changed, and removes by compare-and-set", async () => {
  const app = await startRegistry()
  const bucket = await openBucket(app, "numbers", Schema.Int)
  await app.run(Effect.forEach(["kept", "gone", "back"], (key) => bucket.put(key, 1)))
  const { revision } = await app.run(bucket.changesAfter(0))
  expect(await app.run(Effect.all([bucket.remove("kept", 2), bucket.remove("gone", 2)]))).toEqual([
    false,
    true,
  ])
  await app.run(Effect.all([bucket.remove("back"), bucket.put("back", 2)]))
  expect(await app.run(bucket.changesAfter(revision))).toEqual({
    revision: 6,
    entries: [{ key: "back", value: 2, revision: 6 }],
    removed: ["gone"],
  })
})

it("the example's agents exchange a task and its result", async () => {
  const { stdout } = await run(
    process.execPath,
    [join(import.meta.dirname, "../../examples/two-agents.ts")],
    { timeout: 50_000 },
  )
  expect(stdout.trim().split("\n")).toEqual([
    "writer found counter at counter.inbox",
    "counter got from writer: It was a dark and stormy night",
    "counter found writer at writer.inbox",
    "writer got from counter: 7 words",
  ])
})
