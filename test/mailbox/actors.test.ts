import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch } from "effect"
import { TestClock } from "effect/testing"
import { StoreError } from "../../src/store/StoreError.ts"
import { begin, eventually, together } from "../support/effects.ts"
import { alice, counts, describeWithStores, ids, texts, withBox } from "./stores.ts"

const times = (length, make) => together(Array.from({ length }, (_, index) => make(index)))
const ascending = (numbers) => numbers.toSorted((a, b) => a - b)
const range = (length) => Array.from({ length }, (_, index) => index)

/** An office that counts its store calls, and can put an effect before its next commit. */
const watched = Effect.fnUntraced(function* (store) {
  const calls = { commit: 0, revision: 0 }
  let before = Effect.void
  const office = yield* withBox(store, {
    wrap: (real) => ({
      ...real,
      revision: (name) => (calls.revision++, real.revision(name)),
      commit: (commit) => {
        const first = before
        before = Effect.void
        calls.commit++
        return Effect.andThen(first, real.commit(commit))
      },
    }),
  })
  const beforeCommit = (effect) => (before = effect)
  const holdCommit = () => {
    const [reached, gate] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    beforeCommit(Effect.andThen(reached.open, gate.await))
    return { reached: reached.await, release: gate.open }
  }
  return Object.assign(office, { calls, beforeCommit, holdCommit })
})

describeWithStores("actors", (store) => {
  it.effect("commands that gather share one commit", () =>
    Effect.gen(function* () {
      const office = yield* watched(store)
      const before = office.calls.commit
      yield* times(100, () => office.send("x"))
      expect(office.calls.commit - before).toBeLessThanOrEqual(2)
    }),
  )

  it.effect.each([
    ["crashed", Effect.die(new Error("a fault that the test injects"))],
    ["unavailable", Effect.fail(new StoreError({ message: "disk full" }))],
  ])("callers get the typed error %s, and the next call works", ([reason, fault]) =>
    Effect.gen(function* () {
      const office = yield* watched(store)
      const parked = yield* begin(Effect.flip(office.fetch({ wait_seconds: 50 })))
      yield* office.untilParked(1)
      office.beforeCommit(fault)
      const errors = yield* together([Fiber.join(parked), Effect.flip(office.send("lost"))])
      for (const error of errors) expect(error).toMatchObject({ _tag: "MailboxError", reason })
      expect((yield* office.send("kept")).msg_id).toBe(0)
      expect(texts(yield* office.fetch())).toEqual(["kept"])
    }),
  )

  it.effect("idle mailboxes hold no fiber", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const idle = office
        .pass(1)
        .pipe(
          Effect.andThen(TestClock.withLive(Effect.sleep(2))),
          Effect.repeat({ until: () => office.actors.stats().active === 0 }),
        )
      yield* idle
      const before = office.fiberCount()
      yield* times(50, (index) => office.create({ name: `box.${index}` }))
      expect(office.fiberCount()).toBeGreaterThanOrEqual(before + 50)
      yield* idle
      yield* eventually(() => expect(office.fiberCount()).toBe(before))
    }),
  )

  it.effect("a command after shutdown fails, and doesn't hang", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const { actors } = office
      yield* office.restart()
      const asked = Effect.timeout(actors.ask("box", { step: () => Effect.void }), "2 seconds")
      expect((yield* Effect.flip(TestClock.withLive(asked))).reason).toBe("crashed")
    }),
  )

  it.effect("a parked fetch doesn't poll", () =>
    Effect.gen(function* () {
      const office = yield* watched(store)
      const fetched = yield* begin(office.fetch({ wait_seconds: 50 }))
      yield* office.untilParked(1)
      yield* office.query()
      const before = office.calls.revision
      for (let second = 0; second < 49; second++) yield* office.pass(1)
      expect(office.calls.revision - before).toBeLessThanOrEqual(1)
      yield* office.send("x")
      expect(texts(yield* Fiber.join(fetched))).toEqual(["x"])
    }),
  )

  it.effect("a fetch gets a send that follows it in the same batch", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* begin(office.fetch({ group_name: "earlier", wait_seconds: 50 }))
      yield* office.untilParked(1)
      yield* office.query()
      const fetched = yield* begin(office.fetch({ wait_seconds: 50 }))
      yield* office.send("x")
      yield* office.untilParked(0)
      expect(texts(yield* Fiber.join(fetched))).toEqual(["x"])
    }),
  )

  it.effect("a parked fetch sees a lease that ends during a commit", () =>
    Effect.gen(function* () {
      const office = yield* watched(store)
      yield* office.send("x")
      yield* office.fetch({ lease_seconds: 5 })
      const fetched = yield* begin(office.fetch({ wait_seconds: 50 }))
      yield* office.untilParked(1)
      const commit = office.holdCommit()
      const other = yield* begin(office.fetch({ group_name: "other" }))
      yield* commit.reached
      yield* office.pass(5)
      yield* commit.release
      yield* Fiber.join(other)
      yield* office.untilParked(0)
      expect(texts(yield* Fiber.join(fetched))).toEqual(["x"])
    }),
  )

  describe.each([false, true])("a cancelled fetch with auto_ack %s takes nothing", (auto_ack) => {
    const options = { auto_ack, wait_seconds: 50 }
    const undos = []
    const caller = { ...alice, ifUndelivered: (undo) => undos.push(undo) }
    const expectUntouched = Effect.fnUntraced(function* (office, fiber) {
      yield* Fiber.await(fiber)
      yield* Effect.all(undos.splice(0))
      expect(counts(yield* office.query())).toEqual([1, 0, 0])
      expect((yield* office.fetch()).messages).toMatchObject([{ msg_id: 0, delivery_count: 1 }])
    })

    it.effect("when queued", () =>
      Effect.gen(function* () {
        const office = yield* watched(store)
        const commit = office.holdCommit()
        const sent = yield* begin(office.send("x"))
        yield* commit.reached
        const fiber = yield* begin(office.fetch(options, caller))
        yield* Fiber.interrupt(fiber)
        yield* commit.release
        yield* Fiber.join(sent)
        yield* expectUntouched(office, fiber)
      }),
    )

    it.effect("when parked", () =>
      Effect.gen(function* () {
        const office = yield* watched(store)
        const fiber = yield* begin(office.fetch(options, caller))
        yield* office.untilParked(1)
        yield* Fiber.interrupt(fiber)
        expect(office.actors.stats().parked).toBe(0)
        yield* office.send("x")
        yield* expectUntouched(office, fiber)
      }),
    )

    it.effect("while its lease is being committed", () =>
      Effect.gen(function* () {
        const office = yield* watched(store)
        const fiber = yield* begin(office.fetch(options, caller))
        yield* office.untilParked(1)
        const commit = office.holdCommit()
        const sent = yield* begin(office.send("x"))
        yield* commit.reached
        fiber.interruptUnsafe()
        yield* commit.release
        yield* Fiber.join(sent)
        yield* expectUntouched(office, fiber)
      }),
    )

    it.effect("after its result, and the next in line gets the mail", () =>
      Effect.gen(function* () {
        const office = yield* watched(store)
        yield* office.send("x")
        expect(ids(yield* office.fetch(options, caller))).toEqual([0])
        const next = yield* begin(office.fetch({ wait_seconds: 50 }))
        yield* office.untilParked(1)
        yield* Effect.all(undos.splice(0))
        expect((yield* Fiber.join(next)).messages).toMatchObject([{ msg_id: 0, delivery_count: 1 }])
      }),
    )
  })

  it.effect("undoing a fetch leaves another member's later lease alone", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("x")
      let undo
      yield* office.fetch({}, { ...alice, ifUndelivered: (effect) => (undo = effect) })
      yield* office.fetch({ group_name: "alice", reset_to: "earliest" }, { ...alice, agent: "colleague" })
      yield* undo
      expect(counts(yield* office.query())).toEqual([0, 1, 0])
    }),
  )
})

describeWithStores("two replicas", (store) => {
  const pair = Effect.fnUntraced(function* (options) {
    const office = yield* withBox(store, options)
    return [office, yield* office.addReplica()]
  })

  it.effect("no id is given twice and no message leased twice", () =>
    Effect.gen(function* () {
      const replicas = yield* pair()
      const sent = []
      const leased = []
      yield* times(
        8,
        Effect.fnUntraced(function* (worker) {
          const replica = replicas[worker % 2]
          for (let round = 0; round < 25; round++) {
            sent.push((yield* replica.send("x")).msg_id)
            const taken = ids(yield* replica.fetch({ max_messages: 2 }))
            leased.push(...taken)
            if (taken.length > 0) yield* replicas[(worker + 1) % 2].ack(taken)
          }
        }),
      )
      expect(ascending(sent)).toEqual(range(200))
      expect(ascending(leased)).toEqual(range(200))
      expect(counts(yield* replicas[0].query())).toEqual([0, 0, 0])
    }),
  )

  it.effect("a busy replica doesn't starve the other", () =>
    Effect.gen(function* () {
      const [busy, other] = yield* pair()
      let isLoaded = true
      const senders = yield* begin(
        times(8, () => Effect.repeat(busy.send("load"), { while: () => isLoaded })),
      )
      for (let round = 0; round < 10; round++) yield* other.send("x", { tags: ["other"] })
      isLoaded = false
      yield* Fiber.join(senders)
      expect((yield* other.query({ tags: ["other"] })).messages).toHaveLength(10)
    }),
  )

  it.effect("a send retried on both is stored once", () =>
    Effect.gen(function* () {
      const replicas = yield* pair()
      const replies = yield* times(10, (index) => replicas[index % 2].send("x", { idempotency_key: "i" }))
      expect(replies.filter((reply) => !reply.duplicate)).toHaveLength(1)
      expect((yield* replicas[1].query()).stored).toBe(1)
    }),
  )

  it.effect("a stale cached state gives no error and no stale answer", () =>
    Effect.gen(function* () {
      const [one, two] = yield* pair({ limits: { max_messages: 1 } })
      const mail_address = "late"
      expect((yield* Effect.flip(two.send("x", { mail_address }))).reason).toBe("not_found")
      yield* one.create({ name: mail_address })
      yield* two.send("x", { mail_address })
      expect(texts(yield* one.fetch({ mail_address }))).toEqual(["x"])
      yield* two.ack(0, { mail_address })
      yield* one.send("y", { mail_address })
      expect(texts(yield* two.query({ mail_address }))).toEqual(["y"])
    }),
  )
})
