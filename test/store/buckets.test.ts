import { expect, it } from "@effect/vitest"
import { Context, Effect, Schedule, Schema } from "effect"
import { Buckets } from "../../src/store/Buckets.ts"
import { describeWithStores } from "../mailbox/stores.ts"
import { buildApart, together } from "../support/effects.ts"

const pairs = (entries) => entries.map(({ key, value }) => [key, value])

/** The same bucket, as two processes see it. */
const openTwice = Effect.fnUntraced(function* (store, options) {
  const layer = yield* store
  const open = Effect.flatMap(buildApart(layer), (services) =>
    Context.get(services, Buckets).open("things", Schema.Int, options),
  )
  return yield* together([open, open])
})

describeWithStores("a bucket", (store) => {
  it.live("holds any text as a key, and lists in order", () =>
    Effect.gen(function* () {
      const [one, other] = yield* openTwice(store)
      const keys = ["", "*", "a b.>", "é/..\n"]
      expect(yield* other.entries).toEqual([])
      for (const key of keys.toReversed()) yield* one.put(key, key.length)
      expect(pairs(yield* other.entries)).toEqual(keys.map((key) => [key, key.length]))
      expect(yield* other.get("*")).toMatchObject({ key: "*", value: 1 })
      expect(yield* other.get("absent")).toBeUndefined()
    }),
  )

  it.live("writes and removes only the expected revision", () =>
    Effect.gen(function* () {
      const [one, other] = yield* openTwice(store)
      expect([yield* one.create("a", 1), yield* other.create("a", 2)]).toEqual([true, false])
      const { revision } = yield* other.get("a")
      expect(yield* other.update("a", 3, revision)).toBe(true)
      expect([yield* one.update("a", 4, revision), yield* one.remove("a", revision)]).toEqual([false, false])
      expect([yield* one.remove("a"), yield* other.remove("a")]).toEqual([true, false])
      expect(yield* other.entries).toEqual([])
      expect(yield* other.create("a", 5)).toBe(true)
    }),
  )

  it.live("lets one of many racing writers create a key, also after a removal", () =>
    Effect.gen(function* () {
      const buckets = yield* openTwice(store)
      for (let round = 0; round < 2; round++) {
        const won = yield* together(Array.from({ length: 10 }, (_, n) => buckets[n % 2].create("a", n)))
        expect(won.filter(Boolean)).toHaveLength(1)
        expect((yield* buckets[0].get("a")).value).toBe(won.indexOf(true))
        yield* buckets[0].remove("a")
      }
    }),
  )

  it.live.each([3, 600])("lets a reader that is %i writes behind catch up", (writes) =>
    Effect.gen(function* () {
      const [one, other] = yield* openTwice(store)
      yield* Effect.all([one.put("kept", 0), one.put("gone", 0), one.put("back", 0)])
      const before = yield* other.changesAfter(0)
      yield* Effect.all([one.remove("gone"), one.remove("back"), one.put("back", 1)])
      yield* together(Array.from({ length: writes }, () => one.put("busy", 2)))

      const { revision, entries, removed } = yield* other.changesAfter(before.revision)
      const copy = new Map(pairs([...(removed ? before.entries : []), ...entries]))
      for (const key of removed ?? []) copy.delete(key)
      expect(Object.fromEntries(copy)).toEqual({ kept: 0, back: 1, busy: 2 })
      expect(yield* one.revision).toBe(revision)
      expect(yield* other.changesAfter(revision)).toEqual({ revision, entries: [], removed: [] })
    }),
  )

  // The NATS server keeps its own time, so this one can't use the test clock.
  it.live("forgets an entry after its lifetime", () =>
    Effect.gen(function* () {
      const [one, other] = yield* openTwice(store, { lifetime: "1 second" })
      yield* one.put("a", 1)
      expect(pairs(yield* other.entries)).toEqual([["a", 1]])
      yield* other
        .get("a")
        .pipe(
          Effect.repeat({ until: (entry) => entry === undefined, schedule: Schedule.spaced(50) }),
          Effect.timeout("10 seconds"),
        )
      expect(yield* other.create("a", 2)).toBe(true)
    }),
  )
})
