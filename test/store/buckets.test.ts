import { Effect, ManagedRuntime, Schema } from "effect"
import { expect, onTestFinished, test, vi } from "vitest"
import { Buckets } from "../../src/store/Buckets.ts"
import { describeWithStores } from "../mailbox/stores.ts"

const run = Effect.runPromise
const pairs = (entries) => entries.map(({ key, value }) => [key, value])

/** The same bucket, as two processes see it. */
const openTwice = async (store, options) => {
  const storage = await store.open()
  const runtimes = [ManagedRuntime.make(storage.layer), ManagedRuntime.make(storage.layer)]
  onTestFinished(async () => {
    await Promise.all(runtimes.map((runtime) => runtime.dispose()))
    await storage.remove()
  })
  const open = Buckets.use((buckets) => buckets.open("things", Schema.Int, options))
  return Promise.all(runtimes.map((runtime) => runtime.runPromise(open)))
}

describeWithStores("a bucket", (store) => {
  test("holds any text as a key, and lists in order", async () => {
    const [one, other] = await openTwice(store)
    const keys = ["", "*", "a b.>", "é/..\n"]
    expect(await run(other.entries)).toEqual([])
    for (const key of keys.toReversed()) await run(one.put(key, key.length))
    expect(pairs(await run(other.entries))).toEqual(keys.map((key) => [key, key.length]))
    expect(await run(other.get("*"))).toMatchObject({ key: "*", value: 1 })
    expect(await run(other.get("absent"))).toBeUndefined()
  })

  test("writes and removes only the expected revision", async () => {
    const [one, other] = await openTwice(store)
    expect([await run(one.put("a", 1, 0)), await run(other.put("a", 2, 0))]).toEqual([true, false])
    const { revision } = await run(other.get("a"))
    expect(await run(other.put("a", 3, revision))).toBe(true)
    expect([await run(one.put("a", 4, revision)), await run(one.remove("a", revision))]).toEqual([
      false,
      false,
    ])
    expect([await run(one.remove("a")), await run(other.remove("a"))]).toEqual([true, false])
    expect(await run(other.entries)).toEqual([])
    expect(await run(other.put("a", 5, 0))).toBe(true)
  })

  test("lets one of many racing writers create a key, also after a removal", async () => {
    const buckets = await openTwice(store)
    for (let round = 0; round < 2; round++) {
      const won = await Promise.all(Array.from({ length: 10 }, (_, n) => run(buckets[n % 2].put("a", n, 0))))
      expect(won.filter(Boolean)).toHaveLength(1)
      expect((await run(buckets[0].get("a"))).value).toBe(won.indexOf(true))
      await run(buckets[0].remove("a"))
    }
  })

  test.each([3, 600])("lets a reader that is %i writes behind catch up", async (writes) => {
    const [one, other] = await openTwice(store)
    await run(Effect.all([one.put("kept", 0), one.put("gone", 0), one.put("back", 0)]))
    const before = await run(other.changesAfter(0))
    await run(Effect.all([one.remove("gone"), one.remove("back"), one.put("back", 1)]))
    await Promise.all(Array.from({ length: writes }, () => run(one.put("busy", 2))))

    const { revision, entries, removed } = await run(other.changesAfter(before.revision))
    const copy = new Map(pairs([...(removed ? before.entries : []), ...entries]))
    for (const key of removed ?? []) copy.delete(key)
    expect(Object.fromEntries(copy)).toEqual({ kept: 0, back: 1, busy: 2 })
    expect(await run(one.revision)).toBe(revision)
    expect(await run(other.changesAfter(revision))).toEqual({ revision, entries: [], removed: [] })
  })

  // The NATS server keeps its own time, so this one can't use the test clock.
  test("forgets an entry after its lifetime", async () => {
    const [one, other] = await openTwice(store, { lifetime: "1 second" })
    await run(one.put("a", 1))
    expect(pairs(await run(other.entries))).toEqual([["a", 1]])
    await vi.waitFor(async () => expect(await run(other.get("a"))).toBeUndefined(), { timeout: 10_000 })
    expect(await run(other.put("a", 2, 0))).toBe(true)
  })
})
