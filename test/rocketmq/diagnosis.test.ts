import { setTimeout as sleep } from "node:timers/promises"
import { Schema } from "effect"
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest"
import { Snapshot } from "../../src/plugins/rocketmq/diagnosis/evidence.ts"
import { reportOf } from "../../src/plugins/rocketmq/diagnosis/report.ts"
import { errorOf, startApp } from "../support/app.ts"
import { describeWithBroker, startRocketMq } from "../support/brokers.ts"

const tool = "rocketmq_diagnose_consumer_lag"
const codesOf = (report) => report.root_causes.map(({ code }) => code)
const evidence = (report, id) => report.evidence_snapshot.items.find((item) => item.id === id)?.payload?.data

describeWithBroker("rocketmq", "diagnosing consumer lag", () => {
  let cluster, app, client
  let running = []

  beforeAll(async () => {
    cluster = await startRocketMq()
    app = await startApp({
      settings: { rocketmq: { clusters: { main: cluster.settings }, cache_entries: 0 } },
    })
    client = await app.connect()
    // The client checks results against the output schemas that it has listed.
    await client.listTools()
  }, 240_000)

  afterAll(async () => {
    await app?.stop()
    await cluster?.stop()
  })

  /** A topic and a group of the same name. */
  const stage = async (name, { topic = {}, group = {} } = {}) => {
    await Promise.all([cluster.createTopic(name, { queues: 2, ...topic }), cluster.createGroup(name, group)])
    const kept = async (starting) => {
      const handle = await starting
      running.push(handle)
      return handle
    }
    const diagnose = async () => {
      const result = await client.callTool({
        name: tool,
        arguments: { cluster: "main", topic: name, consumer_group: name },
      })
      expect(result.isError, result.content[0].text).toBeFalsy()
      const report = result.structuredContent.data
      const json = JSON.stringify(result.structuredContent)
      expect(json).not.toMatch(/\d+\.\d+\.\d+\.\d+/)
      expect(json.length).toBeLessThan(25_000)
      expect(reportOf(Schema.decodeUnknownSync(Snapshot)(report.evidence_snapshot))).toEqual(report)
      return { ...report, envelope: result.structuredContent, content: result.content }
    }
    /** Waits for the staged state to take effect. A failed call is not retried. */
    const until = async (check, deadline = Date.now() + 50_000) => {
      const report = await diagnose()
      try {
        check(report)
        return report
      } catch (error) {
        if (Date.now() > deadline) throw error
        await sleep(1_000)
        return until(check, deadline)
      }
    }
    return {
      send: (count, options) => cluster.send(name, count, options),
      produce: (perSecond, options) => kept(cluster.produce(name, perSecond, options)),
      consume: (options) => kept(cluster.startConsumer({ group: name, topic: name, ...options })),
      commit: (...where) => cluster.commit(name, name, ...where),
      diagnose,
      until,
      untilFirst: (code) => until((report) => expect(codesOf(report)[0], report.summary).toBe(code)),
    }
  }

  const consumedAtLeast = (consumer, count) =>
    vi.waitFor(async () => expect(await consumer.consumed()).toBeGreaterThanOrEqual(count), {
      timeout: 50_000,
      interval: 300,
    })

  describe.concurrent("with every broker up", { timeout: 120_000 }, () => {
    afterAll(async () => {
      await Promise.all(running.map((each) => each.stop()))
      running = []
    })

    it("finds one stuck queue among flowing ones", async () => {
      const scene = await stage("stuck")
      await scene.consume({ stuckQueue: { broker: "broker-b", queueId: 1 } })
      await scene.produce(20)
      const report = await scene.until((each) => expect(codesOf(each)).toEqual(["queue_stuck"]))
      expect(report.root_causes[0].reasoning).toMatch(
        /^broker-b queue 1 did not move.*Offset 0 .*held by .*consumer-/,
      )
    })

    it("finds skew, ahead of the slowness that it brings", async () => {
      const scene = await stage("skew")
      await scene.consume({ threads: 1, delayMs: 200 })
      await scene.send(8)
      await scene.produce(30, { broker: "broker-a", queueId: 0 })
      const report = await scene.untilFirst("queue_skew")
      expect(report.root_causes[0].reasoning).toMatch(/^broker-a queue 0, of 4 queues/)
      expect(codesOf(report)).not.toContain("queue_stuck")
    })

    it("finds slow consumers, and doesn't call the queues that wait their turn stuck", async () => {
      const scene = await stage("slow")
      await scene.send(120)
      await consumedAtLeast(await scene.consume({ threads: 1, delayMs: 200 }), 1)
      await scene.produce(30)
      const { metrics } = await scene.until((report) => expect(codesOf(report)).toEqual(["slow_consumers"]))
      expect(metrics.consumption_per_second).toBeGreaterThan(0)
      expect(metrics.production_per_second).toBeGreaterThan(metrics.consumption_per_second)
      expect(metrics.catch_up_seconds).toBeNull()
    })

    it("finds nothing wrong with a busy group", async () => {
      const scene = await stage("busy")
      const consumer = await scene.consume({ delayMs: 20 })
      await scene.produce(30)
      for (const count of [60, 150, 270]) {
        await consumedAtLeast(consumer, count)
        const report = await scene.diagnose()
        expect(report).toMatchObject({ root_causes: [], severity: "healthy", partial: false })
        expect(report.metrics.consumption_per_second).toBeGreaterThan(0)
      }
    })

    it("finds a retry storm behind a small lag", async () => {
      const scene = await stage("storm")
      await scene.consume({ fail: true, maxReconsumeTimes: 1 })
      await scene.send(40)
      const report = await scene.until((each) =>
        expect(evidence(each, "retries")).toMatchObject({ retried: 40, dead_letter_total: 40 }),
      )
      expect(codesOf(report)[0]).toBe("retry_storm")
    })

    it("finds an offline group with a small backlog, and measures it", async () => {
      const scene = await stage("offline")
      const before = Date.now()
      await scene.send(12)
      await scene.commit("broker-a", 0, 2)
      const report = await scene.until((each) => expect(each.metrics.total_lag).toBe(10))
      expect(codesOf(report)).toEqual(["consumers_offline"])
      expect(report).toMatchObject({
        evidence_version: "rocketmq-mcp.evidence.consumer-lag.v1",
        rules_version: "rocketmq-mcp.rules.consumer-lag.v1",
        severity: "medium",
        confidence_band: "high",
        missing_evidence: [],
        metrics: { production_per_second: 0.2, consumption_per_second: 0, catch_up_seconds: null },
      })
      expect(report.metrics.oldest_message_age_seconds).toBeGreaterThan(0)
      expect(report.metrics.oldest_message_age_seconds).toBeLessThan((Date.now() - before) / 1000 + 0.01)
      expect(report.content[2].uri).toBe("rocketmq://clusters/main/consumer-groups/offline/lag?topic=offline")
    })

    it("finds a disabled group whose consumer is connected", async () => {
      const scene = await stage("disabled", { group: { consumeEnable: false } })
      await Promise.all([scene.send(12), scene.consume()])
      const report = await scene.until((each) => expect(evidence(each, "consumers").client_count).toBe(1))
      expect(codesOf(report)).toEqual(["consumption_disabled"])
    })

    it("finds a write-only topic", async () => {
      const scene = await stage("unreadable", { topic: { perm: 2 } })
      await scene.send(12)
      expect(codesOf(await scene.diagnose())[0]).toBe("topic_not_readable")
    })

    it("finds clients with different tags, and tells them apart", async () => {
      const scene = await stage("tags")
      await Promise.all([
        scene.consume({ tag: "paid" }),
        scene.consume({ tag: "shipped" }),
        scene.send(12, { tag: "paid" }),
      ])
      const report = await scene.untilFirst("subscription_mismatch")
      expect(new Set(evidence(report, "client_status").clients.map((each) => each.client)).size).toBe(2)
    })

    it("finds a client that subscribes to another topic", async () => {
      const [scene] = await Promise.all([stage("astray"), cluster.createTopic("elsewhere")])
      await Promise.all([scene.consume({ topic: "elsewhere" }), scene.send(12)])
      await scene.until((report) => expect(codesOf(report)).toEqual(["subscription_mismatch"]))
    })

    it("finds nothing wrong with an idle group, whatever the order of its tags, nor once it has left", async () => {
      const scene = await stage("idle")
      const consumers = await Promise.all([scene.consume({ tag: "a||b" }), scene.consume({ tag: "b || a" })])
      const online = await scene.until((report) =>
        expect(evidence(report, "client_status")?.clients).toHaveLength(2),
      )
      expect(online).toMatchObject({ root_causes: [], severity: "healthy" })

      await scene.send(8, { tag: "a" })
      await scene.until((report) => expect(report.metrics.total_lag).toBe(0))
      await Promise.all(consumers.map((each) => each.stop()))
      running = running.filter((each) => !consumers.includes(each))
      const offline = await scene.until((report) =>
        expect(evidence(report, "consumers").client_count).toBe(0),
      )
      expect(offline).toMatchObject({
        root_causes: [],
        severity: "healthy",
        metrics: { catch_up_seconds: 0 },
      })
    })

    it("explains a broadcast group", async () => {
      const scene = await stage("broadcast")
      await scene.send(12)
      await consumedAtLeast(await scene.consume({ broadcast: true }), 12)
      const report = await scene.diagnose()
      expect(report).toMatchObject({ root_causes: [], metrics: { total_lag: null } })
      expect(report.summary).toContain("broadcast")
    })

    it("lists few of hundreds of queues, and counts them all", async () => {
      const scene = await stage("wide", { topic: { queues: 150 } })
      await scene.send(300)
      const report = await scene.until((each) => expect(each.metrics.total_lag).toBe(300))
      expect(codesOf(report)).toEqual(["consumers_offline"])
      expect(evidence(report, "backlog")).toMatchObject({ waiting_queue_count: 300, queues: { length: 16 } })
      expect(evidence(report, "production")).toMatchObject({ produced: 300, estimated: true })
    })

    it("refuses a mistyped group with near names, and a key without the scope", async () => {
      await stage("invoices")
      const args = { cluster: "main", topic: "invoices", consumer_group: "invoicse" }
      const error = errorOf(await app.callTool(tool, args))
      expect(error.code).toBe("invalid_arguments")
      expect(JSON.stringify(error)).toContain("invoices")
      const reader = await app.createKey({ name: "reader", scopes: ["rocketmq:read"] })
      expect(await app.toolNames({ secret: reader.api_secret })).not.toContain(tool)
    })
  })

  // These two affect every topic.
  it("ranks expired messages above the offline group that let them expire", async () => {
    const scene = await stage("expired")
    await scene.send(12)
    await Promise.all(
      ["broker-a", "broker-b"].flatMap((broker) => [0, 1].map((id) => scene.commit(broker, id, 1))),
    )
    await cluster.expire()
    await scene.send(4)
    const report = await scene.until((each) => expect(each.metrics.total_lag).toBe(4))
    expect(codesOf(report)).toEqual(["messages_expired", "consumers_offline"])
    expect(evidence(report, "consumer_lag").expired_total).toBe(8)
  })

  it("names a stopped broker, and still reports on the other", async () => {
    const scene = await stage("halved")
    await scene.send(12)
    await scene.until((report) => expect(report.metrics.total_lag).toBe(12))
    await cluster.brokers[1].stop("SIGKILL")
    const report = await scene.diagnose()
    expect(codesOf(report)).toEqual(["broker_unavailable", "consumers_offline"])
    expect(report).toMatchObject({ partial: true, envelope: { partial: true }, metrics: { total_lag: 6 } })
    expect(report.envelope.warnings.join()).toContain("broker-b")
  })
})
