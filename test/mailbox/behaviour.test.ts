import { Deferred, Effect } from "effect"
import { expect, test } from "vitest"
import {
  alice,
  bob,
  counts,
  describeWithStores,
  epoch,
  failure,
  ids,
  requester,
  texts,
  withBox,
} from "./stores.ts"

const statuses = (reply) => reply.messages.map((message) => message.status)

describeWithStores("sending", (store) => {
  test("confirmed sends, acks and leases outlive a restart", async () => {
    const office = await withBox(store)
    for (const payload of "abc") await office.send(payload)
    await office.fetch({ max_messages: 2 })
    await office.ack(0)
    await office.restart()
    expect(statuses(await office.query())).toEqual(["acked", "in_flight", "waiting"])
    expect((await office.send("d")).msg_id).toBe(3)
  })

  test("order is priority, then id, for returned mail too", async () => {
    const office = await withBox(store)
    for (const priority of ["normal", "urgent", "critical", "urgent"]) await office.send("x", { priority })
    expect(ids(await office.fetch())).toEqual([2, 1, 3, 0])
    await office.send("x", { priority: "critical" })
    await office.pass(300)
    expect(ids(await office.fetch())).toEqual([2, 4, 1, 3, 0])
  })

  test("a message_key replaces the earlier message, even a leased one", async () => {
    const office = await withBox(store)
    await office.send("old", { message_key: "k" })
    await office.fetch()
    await Promise.all(["newer", "newest"].map((payload) => office.send(payload, { message_key: "k" })))
    expect(counts(await office.ack(0))).toEqual([1, 0, 0])
    expect(texts(await office.query())).toEqual(["newest"])
  })

  test("both keys count per sender, whatever label another key takes", async () => {
    const office = await withBox(store)
    const keys = { message_key: "k", idempotency_key: "i" }
    await office.send("real", keys)
    await office.send("other", keys, requester("bob", { agent: "alice" }))
    expect((await office.fetch()).messages).toMatchObject([
      { sender: "alice", sender_agent: "alice" },
      { sender: "bob", sender_agent: "alice" },
    ])
  })

  test("nothing expires unless asked", async () => {
    const office = await withBox(store)
    await office.send("kept")
    await office.send("zero", { ttl: 0 })
    await office.send("brief", { ttl: 10 })
    await office.pass(9)
    expect((await office.query()).stored).toBe(3)
    await office.pass(1)
    expect(texts(await office.fetch())).toEqual(["kept", "zero"])
  })

  test("more expired mail than one commit removes is never shown", async () => {
    const office = await withBox(store)
    await Promise.all(Array.from({ length: 1100 }, () => office.send("x", { ttl: 1 })))
    await office.pass(1)
    expect(await office.fetch()).toMatchObject({ messages: [], waiting: 0 })
  })

  test("a missing mailbox is an error that suggests near names", async () => {
    const office = await withBox(store)
    const error = await failure(office.send("x", { mail_address: "boxx" }))
    expect(error).toMatchObject({
      reason: "not_found",
      message: expect.stringContaining("did you mean box?"),
    })
    expect(error.next).toContain("create_mailbox")
  })

  test("a message holds 1 MiB and no more", async () => {
    const office = await withBox(store)
    await office.send(Buffer.alloc(2 ** 20))
    expect((await failure(office.send(Buffer.alloc(2 ** 20 + 1)))).reason).toBe("invalid")
    expect((await office.fetch()).messages.map((message) => message.payload.length)).toEqual([2 ** 20])
  })

  test("a full mailbox makes room only from mail that every group has acknowledged", async () => {
    const office = await withBox(store, { limits: { max_messages: 2 } })
    for (const payload of "ab") await office.send(payload)
    expect((await failure(office.send("c"))).reason).toBe("full")
    await office.fetch({ auto_ack: true })
    await office.fetch({ group_name: "slow" })
    expect((await failure(office.send("c"))).message).toContain('"slow"')
    await office.ack(1, { group_name: "slow" })
    await office.send("c")
    expect(texts(await office.query())).toEqual(["a", "c"])
  })

  test("the byte limit counts too, and skipped mail is not acknowledged", async () => {
    const office = await withBox(store, { limits: { max_bytes: 2 ** 21 } })
    const large = Buffer.alloc(2 ** 20)
    await office.send(large)
    await office.fetch({ reset_to: "latest" })
    await office.send(large)
    expect((await failure(office.send("x"))).reason).toBe("full")
    await office.fetch({ auto_ack: true })
    await office.send("x")
    expect(ids(await office.query())).toEqual([0])
    expect((await office.query()).stored).toBe(2)
  })

  test("acknowledged mail between two skips still makes room", async () => {
    const office = await withBox(store, { limits: { max_messages: 3 } })
    for (const options of [{ reset_to: "latest" }, { auto_ack: true }, { reset_to: "latest" }]) {
      await office.send("x")
      await office.fetch(options)
    }
    expect(statuses(await office.query())).toEqual(["skipped", "acked", "skipped"])
    await office.send("x")
    expect(ids(await office.query())).toEqual([0, 2, 3])
  })

  test("however often a group skips, skipped mail is kept", async () => {
    const office = await withBox(store, { limits: { max_messages: 80 } })
    for (let round = 0; round < 80; round++) {
      await office.send("x")
      await office.fetch(round % 2 === 0 ? { reset_to: "latest" } : { auto_ack: true })
    }
    const skipped = ids(await office.query({ status: "skipped", limit: 100 }))
    expect(skipped).toEqual(expect.arrayContaining(Array.from({ length: 40 }, (_, index) => index * 2)))
    expect(skipped.length).toBeLessThan(80)
  })
})

describeWithStores("fetching", (store) => {
  test("the group is the caller's agent, the mailbox its inbox, and groups are independent", async () => {
    const office = await withBox(store, { box: { name: "scout.inbox" } })
    const mail_address = "scout.inbox"
    await office.send("x", { mail_address })
    const own = await office.fetch({ mail_address: undefined }, { ...alice, agent: "scout" })
    expect(own).toMatchObject({ group_name: "scout", in_flight: 1 })
    expect(texts(await office.fetch({ mail_address }))).toEqual(["x"])
  })

  test("unacknowledged mail returns after 300 seconds, with a delivery count", async () => {
    const office = await withBox(store)
    await office.send("x")
    expect((await office.fetch()).messages).toMatchObject([{ delivery_count: 1 }])
    await office.pass(299)
    expect(await office.fetch()).toMatchObject({ messages: [], in_flight: 1 })
    await office.pass(1)
    expect((await office.fetch()).messages).toMatchObject([{ delivery_count: 2 }])
  })

  test("only the holder of a live lease renews it, or gives it back", async () => {
    const office = await withBox(store)
    await office.send("x")
    await office.fetch({ lease_seconds: 10 })
    const colleague = { ...alice, agent: "colleague" }
    expect((await failure(office.ack(0, { group_name: "alice", renew_seconds: 9 }, colleague))).reason).toBe(
      "conflict",
    )
    expect((await office.ack(0, { renew_seconds: 60 })).acked).toBe(false)
    await office.pass(59)
    expect(ids(await office.fetch())).toEqual([])
    expect(counts(await office.ack(0, { renew_seconds: 0 }))).toEqual([1, 0, 0])
    expect((await failure(office.ack(0, { renew_seconds: 9 }))).reason).toBe("conflict")
  })

  test("after 10 deliveries mail is set aside, where a query shows it and a reset revives it", async () => {
    const office = await withBox(store)
    await office.send("poison")
    for (let delivery = 1; delivery <= 10; delivery++) {
      expect((await office.fetch({ lease_seconds: 1 })).messages).toMatchObject([
        { delivery_count: delivery },
      ])
      await office.pass(1)
    }
    expect(await office.fetch()).toMatchObject({
      messages: [],
      set_aside: 1,
      hint: expect.stringContaining("reset_to"),
    })
    expect((await office.query({ status: "set_aside" })).messages).toMatchObject([{ delivery_count: 10 }])
    expect(ids(await office.fetch({ group_name: "other" }))).toEqual([0])
    expect((await office.fetch({ reset_to: "id:0" })).messages).toMatchObject([{ delivery_count: 1 }])
  })

  test("an ack takes several ids, all or none, and can be repeated", async () => {
    const office = await withBox(store)
    for (const payload of "abc") await office.send(payload)
    await office.fetch({ max_messages: 2 })
    expect((await failure(office.ack([0, 2]))).reason).toBe("not_found")
    expect(counts(await office.query())).toEqual([1, 2, 0])
    expect(counts(await office.ack([0, 1]))).toEqual([1, 0, 0])
    expect(counts(await office.ack(1))).toEqual([1, 0, 0])
  })

  test("delayed mail that the group went past can't be acknowledged unseen", async () => {
    const office = await withBox(store)
    await office.send("later", { delay: 5 })
    await office.fetch()
    await office.pass(5)
    expect((await failure(office.ack(0))).reason).toBe("not_found")
    expect(texts(await office.fetch())).toEqual(["later"])
  })

  test("auto_ack delivers at most once", async () => {
    const office = await withBox(store)
    await office.send("x")
    expect(await office.fetch({ auto_ack: true })).toMatchObject({ messages: [{ msg_id: 0 }], in_flight: 0 })
    await office.pass(1000)
    expect(ids(await office.fetch())).toEqual([])
  })

  test("reset_to takes its four forms", async () => {
    const office = await withBox(store)
    for (const payload of "abc") await office.send(payload).then(() => office.pass(10))
    const expected = { earliest: "abc", latest: "", [`time:${epoch + 10}`]: "bc", "id:2": "c" }
    for (const [reset_to, payloads] of Object.entries(expected)) {
      expect(texts(await office.fetch({ reset_to })).join("")).toBe(payloads)
    }
  })

  test("a query filters before it limits, and writes nothing", async () => {
    const office = await withBox(store)
    await Promise.all(Array.from({ length: 120 }, () => office.send("noise", { tags: ["ab"] })))
    await office.send("one", { tags: ["a"], message_key: "k" })
    await office.send("two", { tags: ["b", "c"] })
    const revision = () => office.runtime.runPromise(office.store.revision("box"))
    const before = await revision()
    expect(texts(await office.query({ tags: ["a", "b"], limit: 2 }))).toEqual(["one", "two"])
    expect(texts(await office.query({ key: "k", tags: ["a"], limit: 1 }))).toEqual(["one"])
    expect(texts(await office.query({ key: "k", tags: ["b"] }))).toEqual([])
    expect(await revision()).toBe(before)
  })

  test("a parked fetch wakes for due mail and for an ended lease", async () => {
    const office = await withBox(store)
    await office.send("x", { delay: 5 })
    for (const delivery_count of [1, 2]) {
      const fetched = office.fetch({ wait_seconds: 50, lease_seconds: 5 })
      await office.untilParked(1)
      await office.pass(5)
      expect((await fetched).messages).toMatchObject([{ delivery_count }])
    }
  })

  test("a parked fetch answers empty when its time is up or the service stops", async () => {
    const office = await withBox(store)
    const stop = Deferred.makeUnsafe()
    const brief = office.fetch({ wait_seconds: 5 })
    const long = office.fetch({ wait_seconds: 50 }, { ...alice, stopping: Deferred.await(stop) })
    await office.untilParked(2)
    await office.pass(5)
    expect(ids(await brief)).toEqual([])
    Deferred.doneUnsafe(stop, Effect.void)
    expect(ids(await long)).toEqual([])
  })

  test("a parked reset to latest happens once, so it gets the next send", async () => {
    const office = await withBox(store)
    await office.send("old")
    const fetched = office.fetch({ reset_to: "latest", wait_seconds: 50 })
    await office.untilParked(1)
    await office.send("new")
    expect(texts(await fetched)).toEqual(["new"])
  })
})

describeWithStores("rights", (store) => {
  const reads = (office, who) => [
    office.fetch({}, who),
    office.query({}, who),
    office.ack(0, {}, who),
    office.delete(0, who),
  ]

  test("anyone sends, but only the creator and administrators read, whatever the label", async () => {
    const office = await withBox(store)
    await office.send("x", {}, bob)
    const errors = await Promise.all(reads(office, { ...bob, agent: "alice" }).map(failure))
    expect(errors.map((error) => error.reason)).toEqual(Array(4).fill("forbidden"))
    expect(texts(await office.fetch({}, { ...bob, administrator: true }))).toEqual(["x"])
  })

  test("any key reads and acks a shared mailbox", async () => {
    const office = await withBox(store, { box: { shared: true } })
    await office.send("x")
    expect(texts(await office.fetch({}, bob))).toEqual(["x"])
    expect((await office.ack(0, {}, bob)).acked).toBe(true)
  })

  test("creating is idempotent for the owner and a conflict for others", async () => {
    const office = await withBox(store)
    await office.send("x")
    expect(await office.create({ shared: true })).toMatchObject({
      created: false,
      shared: false,
      expires_at: null,
    })
    expect((await failure(office.create({}, bob))).reason).toBe("conflict")
    expect((await office.query()).stored).toBe(1)
  })

  test("a mailbox made by a send belongs to nobody until its recipient creates it", async () => {
    const office = await withBox(store)
    const mail_address = "bob.inbox"
    expect((await office.send("x", { mail_address, create: true })).mailbox_created).toBe(true)
    for (const who of [alice, bob])
      expect((await failure(office.fetch({ mail_address }, who))).reason).toBe("forbidden")
    expect((await office.create({ name: mail_address }, bob)).created).toBe(true)
    expect(texts(await office.fetch({ mail_address }, bob))).toEqual(["x"])
  })
})
