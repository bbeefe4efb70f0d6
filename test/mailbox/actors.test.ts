import { Effect, Fiber, Latch } from "effect"
import { describe, expect, test } from "vitest"
import { StoreError } from "../../src/store/StoreError.ts"
import { alice, counts, describeWithStores, eventually, failure, ids, texts, withBox } from "./stores.ts"

const times = (length, make) => Promise.all(Array.from({ length }, (_, index) => make(index)))
const ascending = (numbers) => numbers.toSorted((a, b) => a - b)
const range = (length) => Array.from({ length }, (_, index) => index)

/** An office that counts its store calls, and can put an effect before its next commit. */
const watched = async (store) => {
  const calls = { commit: 0, revision: 0 }
  let before = Effect.void
  const office = await withBox(store, {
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
    const gate = Latch.makeUnsafe()
    const reached = Promise.withResolvers()
    beforeCommit(Effect.andThen(Effect.sync(reached.resolve), gate.await))
    return { reached: reached.promise, release: () => gate.openUnsafe() }
  }
  return Object.assign(office, { calls, beforeCommit, holdCommit })
}

describeWithStores("actors", (store) => {
  test("commands that gather share one commit", async () => {
    const office = await watched(store)
    const before = office.calls.commit
    await times(100, () => office.send("x"))
    expect(office.calls.commit - before).toBeLessThanOrEqual(2)
  })

  test.each([
    ["crashed", Effect.die(new Error("a fault that the test injects"))],
    ["unavailable", Effect.fail(new StoreError({ message: "disk full" }))],
  ])("callers get the typed error %s, and the next call works", async (reason, fault) => {
    const office = await watched(store)
    const parked = failure(office.fetch({ wait_seconds: 50 }))
    await office.untilParked(1)
    office.beforeCommit(fault)
    const errors = await Promise.all([parked, failure(office.send("lost"))])
    for (const error of errors) expect(error).toMatchObject({ _tag: "MailboxError", reason })
    expect((await office.send("kept")).msg_id).toBe(0)
    expect(texts(await office.fetch())).toEqual(["kept"])
  })

  test("idle mailboxes hold no fiber", async () => {
    const office = await withBox(store)
    const idle = () =>
      eventually(async () => {
        await office.pass(1)
        expect(office.actors.stats().active).toBe(0)
      })
    await idle()
    const before = office.fiberCount()
    await times(50, (index) => office.create({ name: `box.${index}` }))
    expect(office.fiberCount()).toBeGreaterThanOrEqual(before + 50)
    await idle()
    await eventually(() => expect(office.fiberCount()).toBe(before))
  })

  test("a command after shutdown fails, and doesn't hang", async () => {
    const office = await withBox(store)
    const { actors } = office
    await office.restart()
    const asked = Effect.timeout(actors.ask("box", { step: () => Effect.void }), "2 seconds")
    expect((await failure(Effect.runPromise(asked))).reason).toBe("crashed")
  })

  test("a parked fetch doesn't poll", async () => {
    const office = await watched(store)
    const fetched = office.fetch({ wait_seconds: 50 })
    await office.untilParked(1)
    await office.query()
    const before = office.calls.revision
    for (let second = 0; second < 49; second++) await office.pass(1)
    expect(office.calls.revision - before).toBeLessThanOrEqual(1)
    await office.send("x")
    expect(texts(await fetched)).toEqual(["x"])
  })

  test("a fetch gets a send that follows it in the same batch", async () => {
    const office = await withBox(store)
    office.forkFetch({ group_name: "earlier", wait_seconds: 50 })
    await office.untilParked(1)
    await office.query()
    let reply
    office.forkFetch({ wait_seconds: 50 }).addObserver((exit) => (reply = exit.value))
    await office.send("x")
    await office.untilParked(0)
    await eventually(() => expect(texts(reply)).toEqual(["x"]))
  })

  test("a parked fetch sees a lease that ends during a commit", async () => {
    const office = await watched(store)
    await office.send("x")
    await office.fetch({ lease_seconds: 5 })
    const fetched = office.fetch({ wait_seconds: 50 })
    await office.untilParked(1)
    const commit = office.holdCommit()
    const other = office.fetch({ group_name: "other" })
    await commit.reached
    await office.pass(5)
    commit.release()
    await other
    await office.untilParked(0)
    expect(texts(await fetched)).toEqual(["x"])
  })

  describe.each([false, true])("a cancelled fetch with auto_ack %s takes nothing", (auto_ack) => {
    const options = { auto_ack, wait_seconds: 50 }
    const undos = []
    const caller = { ...alice, ifUndelivered: (undo) => undos.push(undo) }
    const expectUntouched = async (office, fiber) => {
      await Effect.runPromise(Fiber.await(fiber))
      await office.runtime.runPromise(Effect.all(undos.splice(0)))
      expect(counts(await office.query())).toEqual([1, 0, 0])
      expect((await office.fetch()).messages).toMatchObject([{ msg_id: 0, delivery_count: 1 }])
    }

    test("when queued", async () => {
      const office = await watched(store)
      const commit = office.holdCommit()
      const sent = office.send("x")
      await commit.reached
      const fiber = office.forkFetch(options, caller)
      await Effect.runPromise(Fiber.interrupt(fiber))
      commit.release()
      await sent
      await expectUntouched(office, fiber)
    })

    test("when parked", async () => {
      const office = await watched(store)
      const fiber = office.forkFetch(options, caller)
      await office.untilParked(1)
      await Effect.runPromise(Fiber.interrupt(fiber))
      expect(office.actors.stats().parked).toBe(0)
      await office.send("x")
      await expectUntouched(office, fiber)
    })

    test("while its lease is being committed", async () => {
      const office = await watched(store)
      const fiber = office.forkFetch(options, caller)
      await office.untilParked(1)
      const commit = office.holdCommit()
      const sent = office.send("x")
      await commit.reached
      fiber.interruptUnsafe()
      commit.release()
      await sent
      await expectUntouched(office, fiber)
    })

    test("after its result, and the next in line gets the mail", async () => {
      const office = await watched(store)
      await office.send("x")
      expect(ids(await office.fetch(options, caller))).toEqual([0])
      const next = office.fetch({ wait_seconds: 50 })
      await office.untilParked(1)
      await office.runtime.runPromise(Effect.all(undos.splice(0)))
      expect((await next).messages).toMatchObject([{ msg_id: 0, delivery_count: 1 }])
    })
  })

  test("undoing a fetch leaves another member's later lease alone", async () => {
    const office = await withBox(store)
    await office.send("x")
    let undo
    await office.fetch({}, { ...alice, ifUndelivered: (effect) => (undo = effect) })
    await office.fetch({ group_name: "alice", reset_to: "earliest" }, { ...alice, agent: "colleague" })
    await office.runtime.runPromise(undo)
    expect(counts(await office.query())).toEqual([0, 1, 0])
  })
})

describeWithStores("two replicas", (store) => {
  const pair = async (options) => {
    const office = await withBox(store, options)
    return [office, await office.addReplica()]
  }

  test("no id is given twice and no message leased twice", async () => {
    const replicas = await pair()
    const sent = []
    const leased = []
    await times(8, async (worker) => {
      const replica = replicas[worker % 2]
      for (let round = 0; round < 25; round++) {
        sent.push((await replica.send("x")).msg_id)
        const taken = ids(await replica.fetch({ max_messages: 2 }))
        leased.push(...taken)
        if (taken.length > 0) await replicas[(worker + 1) % 2].ack(taken)
      }
    })
    expect(ascending(sent)).toEqual(range(200))
    expect(ascending(leased)).toEqual(range(200))
    expect(counts(await replicas[0].query())).toEqual([0, 0, 0])
  })

  test("a busy replica doesn't starve the other", async () => {
    const [busy, other] = await pair()
    const load = { on: true }
    const senders = times(8, async () => {
      while (load.on) await busy.send("load")
    })
    try {
      for (let round = 0; round < 10; round++) await other.send("x", { tags: ["other"] })
    } finally {
      load.on = false
      await senders
    }
    expect((await other.query({ tags: ["other"] })).messages).toHaveLength(10)
  })

  test("a send retried on both is stored once", async () => {
    const replicas = await pair()
    const replies = await times(10, (index) => replicas[index % 2].send("x", { idempotency_key: "i" }))
    expect(replies.filter((reply) => !reply.duplicate)).toHaveLength(1)
    expect((await replicas[1].query()).stored).toBe(1)
  })

  test("a stale cached state gives no error and no stale answer", async () => {
    const [one, two] = await pair({ limits: { max_messages: 1 } })
    const mail_address = "late"
    expect((await failure(two.send("x", { mail_address }))).reason).toBe("not_found")
    await one.create({ name: mail_address })
    await two.send("x", { mail_address })
    expect(texts(await one.fetch({ mail_address }))).toEqual(["x"])
    await two.ack(0, { mail_address })
    await one.send("y", { mail_address })
    expect(texts(await two.query({ mail_address }))).toEqual(["y"])
  })
})
