import { Effect, Fiber } from "effect"
import { describe, expect, it } from "vitest"
import { int, replyFrame, startFake } from "./remotingFake.ts"
import { sessionsOn } from "./sessionSupport.ts"

const all = { concurrency: "unbounded" }
const noBrokers = { body: '{"brokerAddrTable":{}}' }
const groups = (...groupList) => ({ body: JSON.stringify({ groupList }) })
const mute = () => {}
const on = ({ address }, settings = {}) => sessionsOn({ nameservers: address }, settings)
const openSockets = () => process.getActiveResourcesInfo().filter((kind) => kind === "TCPSocketWrap").length

const failureOf = (fake, cluster = {}) =>
  sessionsOn({ nameservers: fake.address, ...cluster })(function* (session) {
    return yield* Effect.flip(session.runtime(fake.broker))
  })

describe("a session on a faulty server", () => {
  it("matches replies that come out of order, past the server's own requests", async () => {
    const held = []
    const fake = await startFake(({ fields, opaque }, reply, socket) => {
      socket.write(replyFrame({ opaque, code: 40, flag: 2 }))
      held.unshift(() => reply({ ...groups(fields.topic), binary: true }))
      if (held.length === 3) for (const send of held) send()
    })
    await on(fake)(function* (session) {
      const replies = yield* Effect.forEach("abc", (topic) => session.groupsOfTopic(fake.broker, topic), all)
      expect(replies).toEqual([["a"], ["b"], ["c"]])
      expect(fake.sockets.size).toBe(1)
    })
  })

  it("sends identical requests once, even if the first to ask gives up", async () => {
    const asked = Promise.withResolvers()
    const fake = await startFake((_, reply) => asked.resolve(reply))
    await on(fake)(function* (session) {
      const first = yield* Effect.forkChild(session.groupsOfTopic(fake.broker, "a"))
      const reply = yield* Effect.promise(() => asked.promise)
      yield* Fiber.interrupt(first)
      reply(groups("g"))
      expect(yield* Effect.replicateEffect(session.groupsOfTopic(fake.broker, "a"), 2)).toEqual([
        ["g"],
        ["g"],
      ])
    })
    expect(fake.requests).toHaveLength(1)
  })

  it("fails over between NameServers, and starts with the one that worked", async () => {
    const [dead, silent, good] = await Promise.all(
      [mute, mute, (_, reply) => reply(noBrokers)].map(startFake),
    )
    await dead.stop()
    const address = `${dead.address}; ${silent.address},${good.address};`
    const inSession = on({ address }, { request_timeout_seconds: 1 })
    const brokers = function* (session) {
      return yield* session.brokers
    }
    expect([await inSession(brokers), await inSession(brokers)]).toEqual([[], []])
    expect([silent.requests.length, good.requests.length]).toEqual([1, 2])
  })

  it("waits once for a mute broker, but keeps one that is only slow with a request", async () => {
    const silent = await startFake(mute)
    const slow = await startFake(({ fields }, reply) => fields.topic !== "slow" && reply(groups()))
    await on(silent, { request_timeout_seconds: 1 })(function* (session) {
      yield* session.groupsOfTopic(slow.broker, "a")
      const waits = [silent, slow].map(({ broker }) => Effect.flip(session.groupsOfTopic(broker, "slow")))
      const timeout = { reason: "timeout", message: "broker-a did not answer within 1 s" }
      expect(yield* Effect.all(waits, all)).toMatchObject([timeout, timeout])
      expect(yield* Effect.flip(session.runtime(silent.broker))).toMatchObject(timeout)
      expect(yield* session.groupsOfTopic(slow.broker, "b")).toEqual([])
    })
    expect(silent.requests).toHaveLength(1)
  })

  it.each([
    ["an oversized frame", (_, __, socket) => socket.write(int(4, 2 ** 30)), "invalid"],
    ["a body of another shape", (_, reply) => reply({ body: '{"table":[1]}' }), "invalid"],
    ["no body", (_, reply) => reply({}), "invalid"],
    ["a dropped connection", (_, __, socket) => socket.destroy(), "unavailable"],
    ["a busy broker", (_, reply) => reply({ code: 2 }), "unavailable"],
    ["an unknown request", (_, reply) => reply({ code: 3 }), "unsupported"],
  ])("reports %s", async (_, answer, reason) => {
    expect(await failureOf(await startFake(answer))).toMatchObject({ reason, source: "broker-a" })
  })

  it("names no host or key in an error", async () => {
    const remark = "mq.internal lost 10.1.2.3:10911 for reader"
    const fake = await startFake((_, reply) => reply({ code: 1, remark }))
    // Only the broker is asked, so this name is never looked up.
    const cluster = { nameservers: "mq.internal:9876", access_key: "reader", secret_key: "s3cret" }
    expect((await failureOf(fake, cluster)).message).toBe(
      "broker-a refused the request with code 1 ([REDACTED] lost [REDACTED] for [REDACTED])",
    )
    await fake.stop()
    expect((await failureOf(fake)).message).toBe("broker-a refused the connection")
  })

  const groupPage = (counter, names) => {
    const config = { consumeEnable: true, consumeBroadcastEnable: true, retryQueueNums: 1, retryMaxTimes: 16 }
    const subscriptionGroupTable = Object.fromEntries(
      names.map((groupName) => [groupName, { groupName, ...config }]),
    )
    const body = JSON.stringify({ subscriptionGroupTable, dataVersion: { counter, timestamp: 1 } })
    return { fields: { totalGroupNum: "3" }, body }
  }

  it("starts a list again when it changes between pages", async () => {
    const pages = [groupPage(1, ["deleted", "a"]), groupPage(2, ["a", "__proto__"]), groupPage(2, ["c"])]
    const fake = await startFake((_, reply) => reply(pages.shift()))
    await on(fake)(function* (session) {
      expect([...(yield* session.groupConfigs(fake.broker)).keys()]).toEqual(["a", "__proto__", "c"])
    })
    expect(fake.requests.map(({ fields }) => fields.groupSeq)).toEqual(["0", "2", "2"])
  })

  it("gives up on a list that never ends, rather than pass off a part", async () => {
    const fake = await startFake((_, reply) => reply(groupPage(1, ["a"])))
    await on(fake)(function* (session) {
      expect((yield* Effect.flip(session.groupConfigs(fake.broker))).message).toMatch("did not finish")
    })
  })

  it("holds max_sessions at once, and a cancelled one frees its slot and its socket", async () => {
    const before = openSockets()
    const fake = await startFake(mute)
    const inSession = on(fake, { max_sessions: 2, request_timeout_seconds: 60 })
    let opened = 0
    const wait = function* (session) {
      opened++
      yield* session.brokers
    }
    const cancels = Array.from({ length: 4 }, () => new AbortController())
    const ended = Promise.allSettled(cancels.map(({ signal }) => inSession(wait, { signal })))
    await expect.poll(() => fake.requests).toHaveLength(2)
    expect(opened).toBe(2)
    cancels[0].abort()
    await expect.poll(() => fake.requests).toHaveLength(3)
    for (const cancel of cancels.toReversed()) cancel.abort()
    await ended
    await expect.poll(() => fake.sockets.size).toBe(0)
    await expect.poll(() => openSockets()).toBeLessThanOrEqual(before)
  })

  it("refuses to start on a missing certificate file", async () => {
    const inSession = sessionsOn({ nameservers: "127.0.0.1:9876", tls: true, ca_file: "missing.pem" })
    await expect(inSession(function* () {})).rejects.toThrow("rocketmq.clusters.main.ca_file")
  })
})
