import { it } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { expect } from "vitest"
import * as Clusters from "../../src/toolkit/Clusters.ts"
import { invalidArguments } from "../../src/toolkit/ToolError.ts"
import { begin } from "../support/effects.ts"

const confinedTo = (...names) => ({ clusters: new Set(names) })
const make = (clusters) =>
  Clusters.make({
    naming: { broker: "other" },
    clusters: new Map(Object.entries(clusters)),
    cacheCapacity: 8,
  })

it("a qualified name is its broker's, and a bare one only that of the plugin which claims them", () => {
  const namings = [{ broker: "first", ownsBareNames: true }, { broker: "other" }]
  const rights = (caller) => namings.map((naming) => Clusters.mayUse(caller, naming, "main"))
  expect(rights({})).toEqual([true, true])
  expect(rights(confinedTo("main"))).toEqual([true, false])
  expect(rights(confinedTo("first:main"))).toEqual([true, false])
  expect(rights(confinedTo("other:main"))).toEqual([false, true])
  expect(rights(confinedTo())).toEqual([false, false])
})

it.effect("resolves the default, and tells a confined key of no cluster but its own", () =>
  Effect.gen(function* () {
    const { resolve } = yield* make({ a: { default: true }, b: {} })
    expect(yield* resolve({}, undefined)).toBe("a")
    expect(yield* (yield* make({ only: {} })).resolve({}, "")).toBe("only")
    expect(yield* Effect.flip(resolve({}, "c"))).toMatchObject({ reason: 'there is no cluster "c"' })
    for (const asked of [undefined, "a", "c"]) {
      expect(yield* Effect.flip(resolve(confinedTo("other:b"), asked))).toMatchObject({
        code: "permission_denied",
        suggestions: ["This key's clusters: b."],
      })
    }
  }),
)

it.effect(
  "a failed node is a warning that is cached with the answer, and no answer at all is a failure",
  () =>
    Effect.gen(function* () {
      const { query } = yield* make({ a: {} })
      const down = { source: "n2", message: "n2 is down" }
      const ask = (node) => (node === "n2" ? Effect.fail(down) : Effect.succeed(1))
      const on = (nodes) =>
        query("a", {
          key: nodes,
          ttlMs: 1000,
          load: (_, warnings) => Clusters.askNodes({ nodes, absent: [], ask, warnings }),
        })
      yield* on(["n1", "n2"])
      expect(yield* on(["n1", "n2"])).toMatchObject({
        cacheStatus: "hit",
        value: { answers: [["n1", 1]], failures: [down] },
        warnings: ["n2 is down; figures from n2 are missing"],
      })
      expect(yield* Effect.flip(on(["n2"]))).toBe(down)

      const unknown = invalidArguments("there is no topic t")
      expect(Clusters.unknownIfAllAnswered([], unknown)).toBe(unknown)
      expect(Clusters.unknownIfAllAnswered([down], unknown)).toMatchObject({
        code: "backend_error",
        message: "n2 is down. On the other brokers there is no topic t",
      })
    }),
)

it.effect("a load that was running when the cache was cleared is neither joined nor stored", () =>
  Effect.gen(function* () {
    const { query, cache } = yield* make({ a: {} })
    const gate = yield* Deferred.make()
    const read = (load) => query("a", { key: [], ttlMs: 1000, load: () => load })
    const stale = yield* begin(read(Deferred.await(gate)))
    yield* cache.invalidate
    yield* read(Effect.succeed("new"))
    yield* Deferred.succeed(gate, "old")
    expect((yield* Fiber.join(stale)).value).toBe("old")
    expect(yield* read(Effect.die("not loaded"))).toMatchObject({ value: "new", cacheStatus: "hit" })
  }),
)

it.each([
  ["main=h:1", "main", "h:1"],
  ["h:1", "default", "h:1"],
  ["amqp://user:secret@h/?heartbeat=5", "default", "amqp://user:secret@h/?heartbeat=5"],
  ["eu=amqp://h/?heartbeat=5", "eu", "amqp://h/?heartbeat=5"],
])("the flag's value %s names the cluster %s", (value, name, url) => {
  expect(Clusters.flag({ broker: "other", addressKey: "url" }).toEntry(value)).toEqual([name, { url }])
})
