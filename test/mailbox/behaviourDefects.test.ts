// Each test names a defect of RobustMQ's mq9 server, and shows that mqdesk doesn't have it.
import { expect, test } from "vitest"
import { bob, describeWithStores, epoch, failure, ids, texts, withBox } from "./stores.ts"

const range = (length) => Array.from({ length }, (_, index) => index)
const year = 366 * 86_400

describeWithStores("mq9's defects", (store) => {
  const holding = async (count, options) => {
    const office = await withBox(store, options)
    await Promise.all(range(count).map((index) => office.send(`${index}`)))
    return office
  }

  test("1: a new group gets the mail sent while it was offline", async () => {
    expect(ids(await (await holding(3)).fetch())).toEqual([0, 1, 2])
  })

  test("2: an ack covers one message, never rewinds, and can't skip future mail", async () => {
    const office = await holding(1)
    await office.send("x", { priority: "critical" })
    expect(ids(await office.fetch())).toEqual([1, 0])
    await office.ack(1)
    await office.restart()
    await office.pass(300)
    expect(ids(await office.fetch())).toEqual([0])
    await office.ack(0)
    expect((await failure(office.ack(2))).reason).toBe("not_found")
    await office.send("x")
    await office.pass(300)
    expect(ids(await office.fetch())).toEqual([2])
  })

  test("3: members of a group get different mail", async () => {
    const office = await holding(6)
    const replies = await Promise.all(range(4).map(() => office.fetch({ max_messages: 2 })))
    expect(replies.map(ids)).toEqual([[0, 1], [2, 3], [4, 5], []])
  })

  test("4: ids are unique and ordered, and a delete hits one message", async () => {
    const office = await holding(9)
    expect((await office.delete(4)).deleted).toBe(true)
    expect((await office.delete(4)).deleted).toBe(false)
    const reply = await office.fetch()
    expect(ids(reply)).toEqual([0, 1, 2, 3, 5, 6, 7, 8])
    expect(texts(reply)).toEqual(ids(reply).map(String))
  })

  test("5: a reset keeps its first message, and a mistyped one is refused", async () => {
    const office = await holding(3)
    await office.fetch({ reset_to: "id:1" })
    for (const reset_to of ["earlest", "id:", "id:-1", "time:soon", ""]) {
      expect((await failure(office.fetch({ reset_to }))).message).toContain("expected earliest, latest")
    }
    await office.pass(300)
    expect(ids(await office.fetch())).toEqual([1, 2])
  })

  test("6: a send wakes a long poll, and the wait is capped", async () => {
    const office = await holding(0)
    const fetched = office.fetch({ wait_seconds: 50 })
    await office.untilParked(1)
    await office.send("x")
    expect(texts(await fetched)).toEqual(["x"])
    expect((await failure(office.fetch({ wait_seconds: 51 }))).message).toContain("wait_seconds")
  })

  test("7: max_messages counts across priorities", async () => {
    const office = await holding(3)
    for (const priority of ["urgent", "critical"]) await office.send("x", { priority })
    expect(ids(await office.fetch({ max_messages: 3 }))).toEqual([4, 3, 0])
  })

  test("8: since filters, queries page, and a position past the end replays nothing", async () => {
    const office = await holding(120)
    await office.pass(10)
    await office.send("late")
    expect(texts(await office.query({ since: epoch + 1 }))).toEqual(["late"])
    const first = await office.query({ limit: 100 })
    const second = await office.query({ limit: 100, from_id: first.next_id })
    expect([...ids(first), ...ids(second), second.next_id]).toEqual([...range(121), null])
    for (const reset_to of [`time:${epoch + 99}`, "id:999"])
      expect(ids(await office.fetch({ reset_to }))).toEqual([])
    await office.send("next")
    expect(texts(await office.fetch())).toEqual(["next"])
  })

  test("9: delayed mail keeps its key, tags and TTL, and can be cancelled", async () => {
    const office = await holding(0)
    const options = { delay: 60, ttl: 5, message_key: "k", tags: ["t"] }
    await office.send("replaced", options)
    await office.send("kept", options)
    await office.delete((await office.send("cancelled", { delay: 60 })).msg_id)
    await office.pass(59)
    expect(await office.fetch()).toMatchObject({ messages: [], waiting: 0 })
    await office.pass(1)
    expect((await office.fetch()).messages).toMatchObject([{ msg_id: 1, message_key: "k", tags: ["t"] }])
    await office.pass(5)
    expect(await office.query()).toMatchObject({ messages: [], in_flight: 0 })
  })

  test("10: mail and positions last for years", async () => {
    const office = await holding(2)
    await office.fetch({ max_messages: 1, auto_ack: true })
    await office.pass(5 * year)
    await office.restart()
    expect(ids(await office.fetch())).toEqual([1])
  })

  test("11: an expired mailbox takes its mail, groups and keys with it", async () => {
    const office = await holding(0, { box: { ttl: 10 } })
    await office.send("secret", { idempotency_key: "i" })
    await office.fetch({ group_name: "g", auto_ack: true })
    const parked = failure(office.fetch({ group_name: "g", wait_seconds: 50 }))
    await office.untilParked(1)
    await office.pass(10)
    const errors = await Promise.all([parked, failure(office.query()), failure(office.send("x"))])
    expect(errors.map((error) => error.reason)).toEqual(Array(3).fill("not_found"))
    await office.create({}, bob)
    await office.send("fresh", { idempotency_key: "i" })
    expect(texts(await office.fetch({ group_name: "g" }, bob))).toEqual(["fresh"])
  })

  test("12: a group's position in one mailbox means nothing in another", async () => {
    const office = await holding(3)
    await office.fetch({ auto_ack: true })
    await office.create({ name: "other" })
    for (const payload of "ab") await office.send(payload, { mail_address: "other" })
    expect(texts(await office.fetch({ mail_address: "other", start_at: "id:1" }))).toEqual(["b"])
  })

  test("14: binary comes back whole, and a retried send is stored once", async () => {
    const office = await holding(0)
    const send = () => office.send(range(256), { idempotency_key: "i" })
    expect(await Promise.all([send(), send()])).toMatchObject([{ msg_id: 0 }, { msg_id: 0, duplicate: true }])
    await office.restart()
    expect(await send()).toMatchObject({ msg_id: 0, duplicate: true })
    expect((await office.fetch()).messages.map((message) => [...message.payload])).toEqual([range(256)])
  })
})
