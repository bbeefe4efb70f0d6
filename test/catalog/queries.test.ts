import { it } from "@effect/vitest"
import { Deferred, Effect, Exit, Fiber } from "effect"
import { TestClock } from "effect/testing"
import fc from "fast-check"
import { expect } from "vitest"
import { paginate } from "../../src/toolkit/Paging.ts"
import * as QueryCache from "../../src/toolkit/QueryCache.ts"

const now = { startImmediately: true }

it.effect("the cache ages, expires and evicts its entries, and keeps no error", () =>
  Effect.gen(function* () {
    const cache = yield* QueryCache.make(2)
    const get = (key, ttlMs = 1000) => cache.get(key, ttlMs, Effect.succeed(key))
    yield* Effect.flip(cache.get("a", 1000, Effect.fail("down")))
    expect(yield* get("a")).toMatchObject({ cacheStatus: "miss", freshnessMs: 0 })
    yield* TestClock.adjust(999)
    expect(yield* get("a")).toMatchObject({
      cacheStatus: "hit",
      freshnessMs: 999,
      observedAt: "1970-01-01T00:00:00.000Z",
    })
    yield* TestClock.adjust(1)
    const statuses = yield* Effect.forEach(
      [get("a"), get("b"), get("c"), get("a"), get("c"), get("d", 0)],
      Effect.map((each) => each.cacheStatus),
    )
    expect(statuses).toEqual(["miss", "miss", "miss", "miss", "hit", "bypass"])
    expect(cache.metrics).toMatchObject({ evictions: 2, hits: 2, bypasses: 1 })
  }),
)

it.effect("one waiter's cancellation spares the others, and the last one's ends the load", () =>
  Effect.gen(function* () {
    const cache = yield* QueryCache.make(2)
    const gate = yield* Deferred.make()
    const exits = []
    const load = Effect.onExit(Deferred.await(gate), (exit) =>
      Effect.sync(() => void exits.push(Exit.isSuccess(exit))),
    )
    const wait = (key) => Effect.forkChild(cache.get(key, 1000, load), now)
    const [first, second, alone] = [yield* wait("shared"), yield* wait("shared"), yield* wait("alone")]
    yield* Fiber.interruptAll([first, alone])
    expect(exits).toEqual([false])
    yield* Deferred.succeed(gate, 7)
    expect((yield* Fiber.join(second)).value).toBe(7)
    expect((yield* cache.get("alone", 1000, load)).cacheStatus).toBe("miss")
  }),
)

it("pages give every item once while others are added, and a cursor whose item is gone is stale", () => {
  const names = fc.uniqueArray(fc.string({ minLength: 1 }), { minLength: 1 })
  fc.assert(
    fc.property(names, names, fc.integer({ min: 1, max: 5 }), (original, added, limit) => {
      const seen = []
      let list = original.toSorted()
      let cursor
      do {
        const page = Effect.runSync(paginate(list, { limit, cursor }, ["q"], String))
        seen.push(...page.items)
        cursor = page.next_cursor
        if (cursor)
          expect(() => Effect.runSync(paginate([], { limit, cursor }, ["q"], String))).toThrow(/stale/)
        list = [...new Set([...list, ...added.splice(0, 1)])].toSorted()
      } while (cursor)
      expect(seen.filter((name) => original.includes(name))).toEqual(original.toSorted())
    }),
    { seed: 1 },
  )
})
