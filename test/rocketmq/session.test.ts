import { expect, it } from "@effect/vitest"
import { Effect, Schedule } from "effect"
import { afterAll, beforeAll } from "vitest"
import { describeWithBroker, startRocketMq } from "../support/brokers.ts"
import { sessionOn } from "./sessionSupport.ts"

const hugeOffset = 2n ** 62n + 1n
const bulk = { topics: 2100, groups: 2100 }
const queue = (queueId) => ({ topic: "orders", brokerName: "broker-a", queueId })

/** Repeats an effect while it fails or its assertions do, for up to 30 seconds. */
const onceSettled = (effect) =>
  Effect.retry(Effect.catchDefect(effect, Effect.fail), { schedule: Schedule.spaced(200), times: 150 })

for (const [title, options] of Object.entries({
  "RocketMQ 5": { bulk },
  "RocketMQ 5 with ACL and TLS": { acl: true, tls: true },
  "RocketMQ 4.9 with ACL and TLS": { version: "4.9", acl: true, tls: true },
})) {
  describeWithBroker("rocketmq", `a session on ${title}`, () => {
    let cluster, inSession, broker, sent
    const ask = (question, settings?) =>
      (settings ? sessionOn({ ...cluster.settings, ...settings }) : inSession)(function* (session) {
        return yield* question(session)
      })

    beforeAll(async () => {
      cluster = await startRocketMq({ masters: 1, ...options })
      inSession = sessionOn(cluster.settings, { request_timeout_seconds: 30 })
      broker = { brokerName: "broker-a", brokerId: 0, address: cluster.brokers[0].address }
      await cluster.createTopic("orders", { queues: 2 })
      await cluster.createGroup("billing")
      sent = await cluster.send("orders", 40, { queueId: 0, key: "order-7", tag: "paid", body: "héllo" })
      await cluster.commit("billing", "orders", "broker-a", 0, 3)
      await cluster.commit("billing", "orders", "broker-a", 1, hugeOffset)
    }, 240_000)
    afterAll(() => cluster?.stop())

    it.live("reads brokers and routes, within broker_cluster", () =>
      Effect.gen(function* () {
        const set = { cluster: "DefaultCluster", brokerName: "broker-a", members: [broker] }
        expect(yield* ask((s) => s.brokers)).toMatchObject([set])
        expect(yield* ask((s) => s.route("orders"))).toMatchObject({
          brokers: [set],
          queues: [{ brokerName: "broker-a", readQueueNums: 2, writeQueueNums: 2, perm: 6 }],
        })
        expect(yield* ask((s) => s.route("nothing"))).toBeUndefined()
        const elsewhere = { broker_cluster: "Other" }
        expect(yield* ask((s) => Effect.all([s.brokers, s.route("orders")]), elsewhere)).toEqual([
          [],
          undefined,
        ])
      }),
    )

    it.live("reads every page of topics and groups", () =>
      Effect.gen(function* () {
        const [topics, groups] = yield* ask((s) =>
          Effect.all([s.topicConfigs(broker), s.groupConfigs(broker)]),
        )
        const count = (table, prefix) => [...table.keys()].filter((name) => name.startsWith(prefix)).length
        expect(topics.get("orders")).toMatchObject({ readQueueNums: 2, perm: 6, order: false })
        expect(groups.get("billing")).toMatchObject({ consumeEnable: true, retryMaxTimes: 16 })
        expect(count(topics, "topic-")).toBe(options.bulk?.topics ?? 0)
        expect(count(groups, "group-")).toBe(options.bulk?.groups ?? 0)
      }),
    )

    it.live("reads offsets without rounding, and unknown times as null", () =>
      Effect.gen(function* () {
        expect(yield* ask((s) => s.topicStats(broker, "orders"))).toEqual([
          { ...queue(0), minOffset: 0n, maxOffset: 40n, lastUpdateTime: expect.any(Number) },
          { ...queue(1), minOffset: 0n, maxOffset: 0n, lastUpdateTime: null },
        ])
        expect(yield* ask((s) => s.topicStats(broker, "nothing"))).toBeUndefined()
        expect((yield* ask((s) => s.consumeStats(broker, "billing", "orders"))).queues).toMatchObject([
          { ...queue(0), brokerOffset: 40n, consumerOffset: 3n, lastTime: expect.any(Number) },
          { ...queue(1), brokerOffset: 0n, consumerOffset: hugeOffset, lastTime: null },
        ])
        const committed = yield* ask((s) => s.committedOffsets(broker))
        expect(Object.fromEntries(committed.get("orders@billing"))).toEqual({ 0: 3n, 1: hugeOffset })
        expect(yield* ask((s) => s.groupsOfTopic(broker, "orders"))).toEqual(["billing"])
      }),
    )

    it.live("reads a broker's runtime and configuration", () =>
      Effect.gen(function* () {
        // A 4.9 broker fails this request until it has sampled its rates once.
        const runtime = yield* onceSettled(ask((s) => s.runtime(broker)))
        expect(runtime.brokerVersionDesc).toMatch(`V${options.version?.[0] ?? 5}_`)
        expect((yield* ask((s) => s.brokerConfig(broker))).brokerName).toBe("broker-a")
      }),
    )

    it.live("finds the first offset at or after any time", () =>
      inSession(function* (session) {
        const timeAt = (offset, queueId = 0) => session.storeTimeAt(broker, "orders", queueId, BigInt(offset))
        const times = yield* Effect.forEach(sent, (_, offset) => timeAt(offset), { concurrency: 8 })
        expect(times[0]).toBeGreaterThan(Date.now() - 600_000)
        expect(yield* Effect.all([timeAt(40), timeAt(-1), timeAt(0, 1)])).toEqual([null, null, null])
        for (const time of new Set([0, Date.now() + 60_000, ...times.flatMap((at) => [at, at + 1])])) {
          const expected = times.filter((at) => at < time).length
          expect(yield* session.offsetAt(broker, "orders", 0, time)).toBe(BigInt(expected))
        }
        expect(yield* session.offsetAt(broker, "orders", 1, Date.now())).toBe(0n)
      }),
    )

    it.live("reads messages by offset, position and key", () =>
      inSession(function* (session) {
        const message = yield* session.messageAt(broker, "orders", 0, 5n)
        expect(message).toMatchObject({ queueOffset: 5n, compression: "none", body: Buffer.from("héllo") })
        const atPosition = (topic, position) => session.messageAtPosition(broker, topic, position)
        expect(yield* atPosition("orders", message.position)).toEqual(message)
        expect(yield* atPosition("TBW102", message.position)).toBeUndefined()
        expect(yield* atPosition("orders", message.position + 4n)).toBeUndefined()
        expect(yield* atPosition("orders", hugeOffset)).toBeUndefined()
        const byKey = (key) =>
          session.messagesByKey(broker, "orders", key, { limit: 7, from: 0, to: Date.now() + 1000 })
        expect(yield* byKey(sent[5].msgId)).toEqual([message])
        expect(yield* byKey("order-8")).toEqual([])
      }),
    )

    const severalMatches = (session) =>
      session.messagesByKey(broker, "orders", "order-7", { limit: 7, from: 0, to: Number.MAX_SAFE_INTEGER })
    if (options.version === "4.9") {
      it.live("explains the reply that this version cuts short over TLS", () =>
        sessionOn(cluster.settings, { request_timeout_seconds: 2 })(function* (session) {
          expect((yield* Effect.flip(severalMatches(session))).message).toMatch("can't send several matches")
        }),
      )
    } else {
      it.live("reads several matches of a key", () =>
        inSession(function* (session) {
          expect(yield* severalMatches(session)).toHaveLength(7)
        }),
      )
    }

    it.live("reads a live consumer", () =>
      Effect.gen(function* () {
        yield* Effect.promise(() => cluster.createGroup("live"))
        yield* Effect.acquireRelease(
          Effect.promise(() => cluster.startConsumer({ group: "live", topic: "orders", tag: "paid" })),
          (consumer) => Effect.promise(consumer.stop),
        )
        const subscription = { topic: "orders", expression: "paid", expressionType: "TAG" }
        yield* onceSettled(
          inSession(function* (session) {
            const online = yield* session.consumers(broker, "live")
            expect(online).toMatchObject({ consumeType: "CONSUME_PASSIVELY", messageModel: "CLUSTERING" })
            expect(online.subscriptions).toContainEqual(subscription)
            const info = yield* session.runningInfo(broker, "live", online.clients[0].clientId)
            expect(info.subscriptions).toContainEqual(subscription)
            expect(info.queues).toContainEqual(expect.objectContaining({ ...queue(0), commitOffset: 40n }))
            expect(info.status).toContainEqual(expect.objectContaining({ topic: "orders", failedCount: 0 }))
          }),
        )
        expect(yield* ask((s) => s.runningInfo(broker, "live", "gone"))).toBeUndefined()
      }),
    )

    it.live("creates no group by asking about one", () =>
      Effect.gen(function* () {
        expect(yield* ask((s) => s.consumers(broker, "mistyped"))).toBeUndefined()
        yield* ask((s) => s.consumeStats(broker, "mistyped", "orders"))
        expect((yield* ask((s) => s.groupConfigs(broker))).has("mistyped")).toBe(false)
      }),
    )

    if (options.acl) {
      it.live("tells a wrong key from an untrusted certificate and from missing TLS", () =>
        Effect.gen(function* () {
          const failure = (settings) =>
            sessionOn(settings)(function* (session) {
              return yield* Effect.flip(session.topicStats(broker, "orders"))
            })
          const { nameservers, ca_file } = cluster.settings
          const errors = yield* Effect.all(
            [
              { ...cluster.settings, secret_key: "not-the-secret" },
              { ...cluster.settings, access_key: "stranger" },
              { nameservers, tls: true, ca_file },
              { nameservers, tls: true },
              { nameservers },
            ].map(failure),
          )
          expect(errors.map(({ reason, message }) => `${reason}: ${message}`)).toEqual([
            ...Array(3).fill(expect.stringMatching(/^unauthorized: broker-a denied access/)),
            expect.stringMatching(/^unavailable: .*certificate that is not trusted/),
            expect.stringMatching(/^unavailable: .*tls setting/),
          ])
          expect(errors.map(({ message }) => message).join()).not.toMatch(/127\.0|stranger|mqdesk/)
        }),
      )
    }
  })
}
