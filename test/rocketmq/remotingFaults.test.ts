import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer } from "effect"
import { begin, eventually } from "../support/effects.ts"
import { int, replyFrame, startFake } from "./remotingFake.ts"
import { inSession, sessionOn, sessionsLayer } from "./sessionSupport.ts"

const all = { concurrency: "unbounded" }
const noBrokers = { body: '{"brokerAddrTable":{}}' }
const groups = (...groupList) => ({ body: JSON.stringify({ groupList }) })
const mute = () => {}
const fakeServer = (answer) => Effect.promise(() => startFake(answer))
const on = ({ address }, settings = {}) => sessionOn({ nameservers: address }, settings)
const openSockets = () => process.getActiveResourcesInfo().filter((kind) => kind === "TCPSocketWrap").length

const failureOf = (fake, cluster = {}) =>
  sessionOn({ nameservers: fake.address, ...cluster })(function* (session) {
    return yield* Effect.flip(session.runtime(fake.broker))
  })

describe("a session on a faulty server", () => {
  it.live("matches replies that come out of order, past the server's own requests", () =>
    Effect.gen(function* () {
      const held = []
      const fake = yield* fakeServer(({ fields, opaque }, reply, socket) => {
        socket.write(replyFrame({ opaque, code: 40, flag: 2 }))
        held.unshift(() => reply({ ...groups(fields.topic), binary: true }))
        if (held.length === 3) for (const send of held) send()
      })
      yield* on(fake)(function* (session) {
        const replies = yield* Effect.forEach(
          "abc",
          (topic) => session.groupsOfTopic(fake.broker, topic),
          all,
        )
        expect(replies).toEqual([["a"], ["b"], ["c"]])
        expect(fake.sockets.size).toBe(1)
      })
    }),
  )

  it.live("sends identical requests once, even if the first to ask gives up while another waits", () =>
    Effect.gen(function* () {
      const asked = Promise.withResolvers()
      const fake = yield* fakeServer((_, reply) => asked.resolve(reply))
      yield* on(fake)(function* (session) {
        const question = session.groupsOfTopic(fake.broker, "a")
        const [first, second] = [yield* begin(question), yield* begin(question)]
        const reply = yield* Effect.promise(() => asked.promise)
        yield* Fiber.interrupt(first)
        reply(groups("g"))
        expect([yield* Fiber.join(second), yield* question]).toEqual([["g"], ["g"]])
      })
      expect(fake.requests).toHaveLength(1)
    }),
  )

  it.live("asks again after everyone who waited for an answer gave up", () =>
    Effect.gen(function* () {
      const asked = Promise.withResolvers()
      const fake = yield* fakeServer(({ opaque }, reply) =>
        opaque === 1 ? asked.resolve() : reply(groups("g")),
      )
      yield* on(fake)(function* (session) {
        const first = yield* begin(session.groupsOfTopic(fake.broker, "a"))
        yield* Effect.promise(() => asked.promise)
        yield* Fiber.interrupt(first)
        expect(yield* session.groupsOfTopic(fake.broker, "a")).toEqual(["g"])
      })
    }),
  )

  it.live("fails over between NameServers, and starts with the one that worked", () =>
    Effect.gen(function* () {
      const [dead, silent, good] = yield* Effect.forEach(
        [mute, mute, (_, reply) => reply(noBrokers)],
        fakeServer,
      )
      yield* Effect.promise(dead.stop)
      const address = `${dead.address}; ${silent.address},${good.address};`
      const sessions = sessionsLayer({ nameservers: address }, { request_timeout_seconds: 1 })
      const brokers = function* (session) {
        return yield* session.brokers
      }
      expect(yield* Effect.provide(Effect.replicateEffect(inSession(brokers), 2), sessions)).toEqual([[], []])
      expect([silent.requests.length, good.requests.length]).toEqual([1, 2])
    }),
  )

  it.live("waits once for a mute broker, but keeps one that is only slow with a request", () =>
    Effect.gen(function* () {
      const silent = yield* fakeServer(mute)
      const slow = yield* fakeServer(({ fields }, reply) => fields.topic !== "slow" && reply(groups()))
      yield* on(silent, { request_timeout_seconds: 1 })(function* (session) {
        yield* session.groupsOfTopic(slow.broker, "a")
        const waits = [silent, slow].map(({ broker }) => Effect.flip(session.groupsOfTopic(broker, "slow")))
        const timeout = { reason: "timeout", message: "broker-a did not answer within 1 s" }
        expect(yield* Effect.all(waits, all)).toMatchObject([timeout, timeout])
        expect(yield* Effect.flip(session.runtime(silent.broker))).toMatchObject(timeout)
        expect(yield* session.groupsOfTopic(slow.broker, "b")).toEqual([])
      })
      expect(silent.requests).toHaveLength(1)
    }),
  )

  it.live.each([
    ["an oversized frame", (_, __, socket) => socket.write(int(4, 2 ** 30)), "invalid"],
    ["a body of another shape", (_, reply) => reply({ body: '{"table":[1]}' }), "invalid"],
    ["no body", (_, reply) => reply({}), "invalid"],
    ["a dropped connection", (_, __, socket) => socket.destroy(), "unavailable"],
    ["a busy broker", (_, reply) => reply({ code: 2 }), "unavailable"],
    ["an unknown request", (_, reply) => reply({ code: 3 }), "unsupported"],
  ])("reports %s", ([, answer, reason]) =>
    Effect.gen(function* () {
      expect(yield* failureOf(yield* fakeServer(answer))).toMatchObject({ reason, source: "broker-a" })
    }),
  )

  it.live("names no host or key in an error", () =>
    Effect.gen(function* () {
      const remark = "mq.internal lost 10.1.2.3:10911 for reader"
      const fake = yield* fakeServer((_, reply) => reply({ code: 1, remark }))
      // Only the broker is asked, so this name is never looked up.
      const cluster = { nameservers: "mq.internal:9876", access_key: "reader", secret_key: "s3cret" }
      expect((yield* failureOf(fake, cluster)).message).toBe(
        "broker-a refused the request with code 1 ([REDACTED] lost [REDACTED] for [REDACTED])",
      )
      yield* Effect.promise(fake.stop)
      expect((yield* failureOf(fake)).message).toBe("broker-a refused the connection")
    }),
  )

  const groupPage = (counter, names) => {
    const config = { consumeEnable: true, consumeBroadcastEnable: true, retryQueueNums: 1, retryMaxTimes: 16 }
    const subscriptionGroupTable = Object.fromEntries(
      names.map((groupName) => [groupName, { groupName, ...config }]),
    )
    const body = JSON.stringify({ subscriptionGroupTable, dataVersion: { counter, timestamp: 1 } })
    return { fields: { totalGroupNum: "3" }, body }
  }

  it.live("starts a list again when it changes between pages", () =>
    Effect.gen(function* () {
      const pages = [groupPage(1, ["deleted", "a"]), groupPage(2, ["a", "__proto__"]), groupPage(2, ["c"])]
      const fake = yield* fakeServer((_, reply) => reply(pages.shift()))
      yield* on(fake)(function* (session) {
        expect([...(yield* session.groupConfigs(fake.broker)).keys()]).toEqual(["a", "__proto__", "c"])
      })
      expect(fake.requests.map(({ fields }) => fields.groupSeq)).toEqual(["0", "2", "2"])
    }),
  )

  it.live("gives up on a list that never ends, rather than pass off a part", () =>
    Effect.gen(function* () {
      const fake = yield* fakeServer((_, reply) => reply(groupPage(1, ["a"])))
      yield* on(fake)(function* (session) {
        expect((yield* Effect.flip(session.groupConfigs(fake.broker))).message).toMatch("did not finish")
      })
    }),
  )

  it.live("holds max_sessions at once, and a cancelled one frees its slot and its socket", () =>
    Effect.gen(function* () {
      const before = openSockets()
      const fake = yield* fakeServer(mute)
      const sessions = yield* Layer.build(
        sessionsLayer({ nameservers: fake.address }, { max_sessions: 2, request_timeout_seconds: 60 }),
      )
      let opened = 0
      const wait = function* (session) {
        opened++
        yield* session.brokers
      }
      const fibers = yield* Effect.replicateEffect(begin(Effect.provide(inSession(wait), sessions)), 4)
      yield* eventually(() => expect(fake.requests).toHaveLength(2))
      expect(opened).toBe(2)
      yield* Fiber.interrupt(fibers[0])
      yield* eventually(() => expect(fake.requests).toHaveLength(3))
      yield* Fiber.interruptAll(fibers.toReversed())
      yield* eventually(() => expect(fake.sockets.size).toBe(0))
      yield* eventually(() => expect(openSockets()).toBeLessThanOrEqual(before))
    }),
  )

  it.live("refuses to start on a missing certificate file", () =>
    Effect.gen(function* () {
      const sessions = sessionsLayer({ nameservers: "127.0.0.1:9876", tls: true, ca_file: "missing.pem" })
      expect((yield* Effect.flip(Layer.build(sessions))).message).toContain("rocketmq.clusters.main.ca_file")
    }),
  )
})
