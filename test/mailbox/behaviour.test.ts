import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { begin, together } from "../support/effects.ts"
import { alice, bob, counts, describeWithStores, epoch, ids, requester, texts, withBox } from "./stores.ts"

const statuses = (reply) => reply.messages.map((message) => message.status)

describeWithStores("sending", (store) => {
  it.effect("confirmed sends, acks and leases outlive a restart", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      for (const payload of "abc") yield* office.send(payload)
      yield* office.fetch({ max_messages: 2 })
      yield* office.ack(0)
      yield* office.restart()
      expect(statuses(yield* office.query())).toEqual(["acked", "in_flight", "waiting"])
      expect((yield* office.send("d")).msg_id).toBe(3)
    }),
  )

  it.effect("order is priority, then id, for returned mail too", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      for (const priority of ["normal", "urgent", "critical", "urgent"]) yield* office.send("x", { priority })
      expect(ids(yield* office.fetch())).toEqual([2, 1, 3, 0])
      yield* office.send("x", { priority: "critical" })
      yield* office.pass(300)
      expect(ids(yield* office.fetch())).toEqual([2, 4, 1, 3, 0])
    }),
  )

  it.effect("a message_key replaces the earlier message, even a leased one", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("old", { message_key: "k" })
      yield* office.fetch()
      yield* together(["newer", "newest"].map((payload) => office.send(payload, { message_key: "k" })))
      expect(counts(yield* office.ack(0))).toEqual([1, 0, 0])
      expect(texts(yield* office.query())).toEqual(["newest"])
    }),
  )

  it.effect("both keys count per sender, and no key sends under another's name", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const keys = { message_key: "k", idempotency_key: "i" }
      yield* office.send("real", keys)
      const posing = requester("bob", { agent: "alice" })
      expect((yield* Effect.flip(office.send("other", keys, posing))).reason).toBe("forbidden")
      yield* office.send("other", keys, bob)
      expect((yield* office.fetch()).messages).toMatchObject([
        { sender: "alice", sender_agent: "alice" },
        { sender: "bob", sender_agent: "bob" },
      ])
    }),
  )

  it.effect("nothing expires unless asked", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("kept")
      yield* office.send("zero", { ttl: 0 })
      yield* office.send("brief", { ttl: 10 })
      yield* office.pass(9)
      expect((yield* office.query()).stored).toBe(3)
      yield* office.pass(1)
      expect(texts(yield* office.fetch())).toEqual(["kept", "zero"])
    }),
  )

  it.effect("more expired mail than one commit removes is never shown", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* together(Array.from({ length: 1100 }, () => office.send("x", { ttl: 1 })))
      yield* office.pass(1)
      expect(yield* office.fetch()).toMatchObject({ messages: [], waiting: 0 })
    }),
  )

  it.effect("a missing mailbox is an error that suggests near names", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const error = yield* Effect.flip(office.send("x", { mail_address: "boxx" }))
      expect(error).toMatchObject({
        reason: "not_found",
        message: expect.stringContaining("did you mean box?"),
      })
      expect(error.next).toContain("create_mailbox")
    }),
  )

  it.effect("a message holds 1 MiB and no more", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send(Buffer.alloc(2 ** 20))
      expect((yield* Effect.flip(office.send(Buffer.alloc(2 ** 20 + 1)))).reason).toBe("invalid")
      expect((yield* office.fetch()).messages.map((message) => message.payload.length)).toEqual([2 ** 20])
    }),
  )

  it.effect("a full mailbox makes room only from mail that every group has acknowledged", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store, { limits: { max_messages: 2 } })
      for (const payload of "ab") yield* office.send(payload)
      expect((yield* Effect.flip(office.send("c"))).reason).toBe("full")
      yield* office.fetch({ auto_ack: true })
      yield* office.fetch({ group_name: "slow" })
      expect((yield* Effect.flip(office.send("c"))).message).toContain('"slow"')
      yield* office.ack(1, { group_name: "slow" })
      yield* office.send("c")
      expect(texts(yield* office.query())).toEqual(["a", "c"])
    }),
  )

  it.effect("the byte limit counts too, and skipped mail is not acknowledged", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store, { limits: { max_bytes: 2 ** 21 } })
      const large = Buffer.alloc(2 ** 20)
      yield* office.send(large)
      yield* office.fetch({ reset_to: "latest" })
      yield* office.send(large)
      expect((yield* Effect.flip(office.send("x"))).reason).toBe("full")
      yield* office.fetch({ auto_ack: true })
      yield* office.send("x")
      expect(ids(yield* office.query())).toEqual([0])
      expect((yield* office.query()).stored).toBe(2)
    }),
  )

  it.effect("acknowledged mail between two skips still makes room", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store, { limits: { max_messages: 3 } })
      for (const options of [{ reset_to: "latest" }, { auto_ack: true }, { reset_to: "latest" }]) {
        yield* office.send("x")
        yield* office.fetch(options)
      }
      expect(statuses(yield* office.query())).toEqual(["skipped", "acked", "skipped"])
      yield* office.send("x")
      expect(ids(yield* office.query())).toEqual([0, 2, 3])
    }),
  )

  it.effect("however often a group skips, skipped mail is kept", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store, { limits: { max_messages: 80 } })
      for (let round = 0; round < 80; round++) {
        yield* office.send("x")
        yield* office.fetch(round % 2 === 0 ? { reset_to: "latest" } : { auto_ack: true })
      }
      const skipped = ids(yield* office.query({ status: "skipped", limit: 100 }))
      expect(skipped).toEqual(expect.arrayContaining(Array.from({ length: 40 }, (_, index) => index * 2)))
      expect(skipped.length).toBeLessThan(80)
    }),
  )
})

describeWithStores("fetching", (store) => {
  it.effect("the group is the caller's agent, the mailbox its inbox, and groups are independent", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store, { box: { name: "scout.inbox" } })
      const mail_address = "scout.inbox"
      yield* office.send("x", { mail_address })
      const own = yield* office.fetch({ mail_address: undefined }, { ...alice, agent: "scout" })
      expect(own).toMatchObject({ group_name: "scout", in_flight: 1 })
      expect(texts(yield* office.fetch({ mail_address }))).toEqual(["x"])
    }),
  )

  it.effect("unacknowledged mail returns after 300 seconds, with a delivery count", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("x")
      expect((yield* office.fetch()).messages).toMatchObject([{ delivery_count: 1 }])
      yield* office.pass(299)
      expect(yield* office.fetch()).toMatchObject({ messages: [], in_flight: 1 })
      yield* office.pass(1)
      expect((yield* office.fetch()).messages).toMatchObject([{ delivery_count: 2 }])
    }),
  )

  it.effect("only the holder of a live lease renews it, or gives it back", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("x")
      yield* office.fetch({ lease_seconds: 10 })
      const colleague = { ...alice, agent: "colleague" }
      expect(
        (yield* Effect.flip(office.ack(0, { group_name: "alice", renew_seconds: 9 }, colleague))).reason,
      ).toBe("conflict")
      expect((yield* office.ack(0, { renew_seconds: 60 })).acked).toBe(false)
      yield* office.pass(59)
      expect(ids(yield* office.fetch())).toEqual([])
      expect(counts(yield* office.ack(0, { renew_seconds: 0 }))).toEqual([1, 0, 0])
      expect((yield* Effect.flip(office.ack(0, { renew_seconds: 9 }))).reason).toBe("conflict")
    }),
  )

  it.effect("after 10 deliveries mail is set aside, where a query shows it and a reset revives it", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("poison")
      for (let delivery = 1; delivery <= 10; delivery++) {
        expect((yield* office.fetch({ lease_seconds: 1 })).messages).toMatchObject([
          { delivery_count: delivery },
        ])
        yield* office.pass(1)
      }
      expect(yield* office.fetch()).toMatchObject({
        messages: [],
        set_aside: 1,
        hint: expect.stringContaining("reset_to"),
      })
      expect((yield* office.query({ status: "set_aside" })).messages).toMatchObject([{ delivery_count: 10 }])
      expect(ids(yield* office.fetch({ group_name: "other" }))).toEqual([0])
      expect((yield* office.fetch({ reset_to: "id:0" })).messages).toMatchObject([{ delivery_count: 1 }])
    }),
  )

  it.effect("an ack takes several ids, all or none, and can be repeated", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      for (const payload of "abc") yield* office.send(payload)
      yield* office.fetch({ max_messages: 2 })
      expect((yield* Effect.flip(office.ack([0, 2]))).reason).toBe("not_found")
      expect(counts(yield* office.query())).toEqual([1, 2, 0])
      expect(counts(yield* office.ack([0, 1]))).toEqual([1, 0, 0])
      expect(counts(yield* office.ack(1))).toEqual([1, 0, 0])
    }),
  )

  it.effect("delayed mail that the group went past can't be acknowledged unseen", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("later", { delay: 5 })
      yield* office.fetch()
      yield* office.pass(5)
      expect((yield* Effect.flip(office.ack(0))).reason).toBe("not_found")
      expect(texts(yield* office.fetch())).toEqual(["later"])
    }),
  )

  it.effect("auto_ack delivers at most once", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("x")
      expect(yield* office.fetch({ auto_ack: true })).toMatchObject({
        messages: [{ msg_id: 0 }],
        in_flight: 0,
      })
      yield* office.pass(1000)
      expect(ids(yield* office.fetch())).toEqual([])
    }),
  )

  it.effect("reset_to takes its four forms", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      for (const payload of "abc") yield* Effect.andThen(office.send(payload), office.pass(10))
      const expected = { earliest: "abc", latest: "", [`time:${epoch + 10}`]: "bc", "id:2": "c" }
      for (const [reset_to, payloads] of Object.entries(expected)) {
        expect(texts(yield* office.fetch({ reset_to })).join("")).toBe(payloads)
      }
    }),
  )

  it.effect("a query filters before it limits, and writes nothing", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* together(Array.from({ length: 120 }, () => office.send("noise", { tags: ["ab"] })))
      yield* office.send("one", { tags: ["a"], message_key: "k" })
      yield* office.send("two", { tags: ["b", "c"] })
      const revision = () => office.store.revision("box")
      const before = yield* revision()
      expect(texts(yield* office.query({ tags: ["a", "b"], limit: 2 }))).toEqual(["one", "two"])
      expect(texts(yield* office.query({ key: "k", tags: ["a"], limit: 1 }))).toEqual(["one"])
      expect(texts(yield* office.query({ key: "k", tags: ["b"] }))).toEqual([])
      expect(yield* revision()).toBe(before)
    }),
  )

  it.effect("a parked fetch wakes for due mail and for an ended lease", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("x", { delay: 5 })
      for (const delivery_count of [1, 2]) {
        const fetched = yield* begin(office.fetch({ wait_seconds: 50, lease_seconds: 5 }))
        yield* office.untilParked(1)
        yield* office.pass(5)
        expect((yield* Fiber.join(fetched)).messages).toMatchObject([{ delivery_count }])
      }
    }),
  )

  it.effect("a parked fetch answers empty when its time is up or the service stops", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const stop = yield* Deferred.make()
      const brief = yield* begin(office.fetch({ wait_seconds: 5 }))
      const long = yield* begin(
        office.fetch({ wait_seconds: 50 }, { ...alice, stopping: Deferred.await(stop) }),
      )
      yield* office.untilParked(2)
      yield* office.pass(5)
      expect(ids(yield* Fiber.join(brief))).toEqual([])
      yield* Deferred.succeed(stop, undefined)
      expect(ids(yield* Fiber.join(long))).toEqual([])
    }),
  )

  it.effect("a parked reset to latest happens once, so it gets the next send", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("old")
      const fetched = yield* begin(office.fetch({ reset_to: "latest", wait_seconds: 50 }))
      yield* office.untilParked(1)
      yield* office.send("new")
      expect(texts(yield* Fiber.join(fetched))).toEqual(["new"])
    }),
  )
})

describeWithStores("rights", (store) => {
  const reads = (office, who) => [
    office.fetch({}, who),
    office.query({}, who),
    office.ack(0, {}, who),
    office.delete(0, who),
  ]

  it.effect("anyone sends, but only the creator and administrators read, whatever the label", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("x", {}, bob)
      const errors = yield* together(reads(office, { ...bob, agent: "scout" }).map(Effect.flip))
      expect(errors.map((error) => error.reason)).toEqual(Array(4).fill("forbidden"))
      expect(texts(yield* office.fetch({}, { ...bob, administrator: true }))).toEqual(["x"])
    }),
  )

  it.effect("any key reads and acks a shared mailbox", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store, { box: { shared: true } })
      yield* office.send("x")
      expect(texts(yield* office.fetch({}, bob))).toEqual(["x"])
      expect((yield* office.ack(0, {}, bob)).acked).toBe(true)
    }),
  )

  it.effect("creating is idempotent for the owner and a conflict for others", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("x")
      expect(yield* office.create({ shared: true })).toMatchObject({
        created: false,
        shared: false,
        expires_at: null,
      })
      expect((yield* Effect.flip(office.create({}, bob))).reason).toBe("conflict")
      expect((yield* office.query()).stored).toBe(1)
    }),
  )

  it.effect("a mailbox made by a send belongs to the holder of its name, who can still create it", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const mail_address = "bob.inbox"
      expect((yield* office.send("x", { mail_address, create: true })).mailbox_created).toBe(true)
      expect((yield* Effect.flip(office.fetch({ mail_address }, alice))).reason).toBe("forbidden")
      expect((yield* office.create({ name: mail_address }, bob)).created).toBe(true)
      expect(texts(yield* office.fetch({ mail_address }, bob))).toEqual(["x"])
    }),
  )
})
