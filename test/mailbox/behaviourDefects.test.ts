// Each test names a defect of RobustMQ's mq9 server, and shows that mqdesk doesn't have it.
import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { begin, together } from "../support/effects.ts"
import { bob, describeWithStores, epoch, ids, texts, withBox } from "./stores.ts"

const range = (length) => Array.from({ length }, (_, index) => index)
const year = 366 * 86_400

describeWithStores("mq9's defects", (store) => {
  const holding = Effect.fnUntraced(function* (count, options) {
    const office = yield* withBox(store, options)
    yield* together(range(count).map((index) => office.send(`${index}`)))
    return office
  })

  it.effect("1: a new group gets the mail sent while it was offline", () =>
    Effect.gen(function* () {
      const office = yield* holding(3)
      expect(ids(yield* office.fetch())).toEqual([0, 1, 2])
    }),
  )

  it.effect("2: an ack covers one message, never rewinds, and can't skip future mail", () =>
    Effect.gen(function* () {
      const office = yield* holding(1)
      yield* office.send("x", { priority: "critical" })
      expect(ids(yield* office.fetch())).toEqual([1, 0])
      yield* office.ack(1)
      yield* office.restart()
      yield* office.pass(300)
      expect(ids(yield* office.fetch())).toEqual([0])
      yield* office.ack(0)
      expect((yield* Effect.flip(office.ack(2))).reason).toBe("not_found")
      yield* office.send("x")
      yield* office.pass(300)
      expect(ids(yield* office.fetch())).toEqual([2])
    }),
  )

  it.effect("3: members of a group get different mail", () =>
    Effect.gen(function* () {
      const office = yield* holding(6)
      const replies = yield* together(range(4).map(() => office.fetch({ max_messages: 2 })))
      expect(replies.map(ids)).toEqual([[0, 1], [2, 3], [4, 5], []])
    }),
  )

  it.effect("4: ids are unique and ordered, and a delete hits one message", () =>
    Effect.gen(function* () {
      const office = yield* holding(9)
      expect((yield* office.delete(4)).deleted).toBe(true)
      expect((yield* office.delete(4)).deleted).toBe(false)
      const reply = yield* office.fetch()
      expect(ids(reply)).toEqual([0, 1, 2, 3, 5, 6, 7, 8])
      expect(texts(reply)).toEqual(ids(reply).map(String))
    }),
  )

  it.effect("5: a reset keeps its first message, and a mistyped one is refused", () =>
    Effect.gen(function* () {
      const office = yield* holding(3)
      yield* office.fetch({ reset_to: "id:1" })
      for (const reset_to of ["earlest", "id:", "id:-1", "time:soon", ""]) {
        expect((yield* Effect.flip(office.fetch({ reset_to }))).message).toContain(
          "expected earliest, latest",
        )
      }
      yield* office.pass(300)
      expect(ids(yield* office.fetch())).toEqual([1, 2])
    }),
  )

  it.effect("6: a send wakes a long poll, and the wait is capped", () =>
    Effect.gen(function* () {
      const office = yield* holding(0)
      const fetched = yield* begin(office.fetch({ wait_seconds: 50 }))
      yield* office.untilParked(1)
      yield* office.send("x")
      expect(texts(yield* Fiber.join(fetched))).toEqual(["x"])
      expect((yield* Effect.flip(office.fetch({ wait_seconds: 51 }))).message).toContain("wait_seconds")
    }),
  )

  it.effect("7: max_messages counts across priorities", () =>
    Effect.gen(function* () {
      const office = yield* holding(3)
      for (const priority of ["urgent", "critical"]) yield* office.send("x", { priority })
      expect(ids(yield* office.fetch({ max_messages: 3 }))).toEqual([4, 3, 0])
    }),
  )

  it.effect("8: since filters, queries page, and a position past the end replays nothing", () =>
    Effect.gen(function* () {
      const office = yield* holding(120)
      yield* office.pass(10)
      yield* office.send("late")
      expect(texts(yield* office.query({ since: epoch + 1 }))).toEqual(["late"])
      const first = yield* office.query({ limit: 100 })
      const second = yield* office.query({ limit: 100, from_id: first.next_id })
      expect([...ids(first), ...ids(second), second.next_id]).toEqual([...range(121), null])
      for (const reset_to of [`time:${epoch + 99}`, "id:999"])
        expect(ids(yield* office.fetch({ reset_to }))).toEqual([])
      yield* office.send("next")
      expect(texts(yield* office.fetch())).toEqual(["next"])
    }),
  )

  it.effect("9: delayed mail keeps its key, tags and TTL, and can be cancelled", () =>
    Effect.gen(function* () {
      const office = yield* holding(0)
      const options = { delay: 60, ttl: 5, message_key: "k", tags: ["t"] }
      yield* office.send("replaced", options)
      yield* office.send("kept", options)
      yield* office.delete((yield* office.send("cancelled", { delay: 60 })).msg_id)
      yield* office.pass(59)
      expect(yield* office.fetch()).toMatchObject({ messages: [], waiting: 0 })
      yield* office.pass(1)
      expect((yield* office.fetch()).messages).toMatchObject([{ msg_id: 1, message_key: "k", tags: ["t"] }])
      yield* office.pass(5)
      expect(yield* office.query()).toMatchObject({ messages: [], in_flight: 0 })
    }),
  )

  it.effect("10: mail and positions last for years", () =>
    Effect.gen(function* () {
      const office = yield* holding(2)
      yield* office.fetch({ max_messages: 1, auto_ack: true })
      yield* office.pass(5 * year)
      yield* office.restart()
      expect(ids(yield* office.fetch())).toEqual([1])
    }),
  )

  it.effect("11: an expired mailbox takes its mail, groups and keys with it", () =>
    Effect.gen(function* () {
      const office = yield* holding(0, { box: { ttl: 10 } })
      yield* office.send("secret", { idempotency_key: "i" })
      yield* office.fetch({ group_name: "g", auto_ack: true })
      const parked = yield* begin(Effect.flip(office.fetch({ group_name: "g", wait_seconds: 50 })))
      yield* office.untilParked(1)
      yield* office.pass(10)
      const errors = yield* together([
        Fiber.join(parked),
        Effect.flip(office.query()),
        Effect.flip(office.send("x")),
      ])
      expect(errors.map((error) => error.reason)).toEqual(Array(3).fill("not_found"))
      yield* office.create({}, bob)
      yield* office.send("fresh", { idempotency_key: "i" })
      expect(texts(yield* office.fetch({ group_name: "g" }, bob))).toEqual(["fresh"])
    }),
  )

  it.effect("12: a group's position in one mailbox means nothing in another", () =>
    Effect.gen(function* () {
      const office = yield* holding(3)
      yield* office.fetch({ auto_ack: true })
      yield* office.create({ name: "other" })
      for (const payload of "ab") yield* office.send(payload, { mail_address: "other" })
      expect(texts(yield* office.fetch({ mail_address: "other", start_at: "id:1" }))).toEqual(["b"])
    }),
  )

  it.effect("14: binary comes back whole, and a retried send is stored once", () =>
    Effect.gen(function* () {
      const office = yield* holding(0)
      const send = () => office.send(range(256), { idempotency_key: "i" })
      expect(yield* together([send(), send()])).toMatchObject([{ msg_id: 0 }, { msg_id: 0, duplicate: true }])
      yield* office.restart()
      expect(yield* send()).toMatchObject({ msg_id: 0, duplicate: true })
      expect((yield* office.fetch()).messages.map((message) => [...message.payload])).toEqual([range(256)])
    }),
  )
})
