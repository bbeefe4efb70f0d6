// check_health on real brokers, with history and from a live look.
import { setTimeout as sleep } from "node:timers/promises"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { Effect } from "effect"
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { RequestPace } from "../../src/lib/requestPace.ts"
import { LagSources } from "../../src/toolkit/Lag.ts"
import { startScene } from "../nats/support.ts"
import { appOn } from "../rocketmq/orders.ts"
import { startApp } from "../support/app.ts"
import { describeWithBroker, startRocketMq } from "../support/brokers.ts"
import { main } from "../support/process.ts"
import { makeLoops, stageNats, stageRocketMq } from "./sceneWorkers.ts"

/** The brokers' clocks can't be replaced. */
const sceneMs = 16_000

const expected = [
  ["critical", "nats lossy messages_lost", "rocketmq lossy messages_lost"],
  ["high", "nats hung stuck", "nats paused delivery_stopped", "rocketmq hung stuck"],
  ["medium", "nats slow falling_behind", "rocketmq slow falling_behind"],
  ["low", "nats abandoned abandoned", "rocketmq abandoned abandoned"],
]

const expectTheRealProblems = async (client) => {
  const { structuredContent: health } = await client.callTool({ name: "check_health", arguments: {} })
  const bySeverity = Map.groupBy(health.problems, ({ severity }) => severity)
  const titleOf = ({ broker, consumer, cause }) => `${broker} ${consumer} ${cause}`
  const found = [...bySeverity].map(([severity, problems]) => [severity, ...problems.map(titleOf).toSorted()])
  expect(found, JSON.stringify(health)).toEqual(expected)
  expect(health).toMatchObject({ status: "unhealthy", checked: 16, unreachable: [] })
  expect(health.unmeasured).toBeUndefined()
  expect(JSON.stringify(health).length).toBeLessThan(4096)

  const causes = health.problems.slice(0, 2).map(async ({ next }) => {
    const { structuredContent } = await client.callTool({ name: next.tool, arguments: next.arguments })
    return (structuredContent.data ?? structuredContent).root_causes[0].code
  })
  expect((await Promise.all(causes)).toSorted()).toEqual(["messages_given_up", "retry_storm"])
}

describeWithBroker("rocketmq", "a scene across brokers", () =>
  describeWithBroker("nats", "of every kind of consumer", () => {
    const loops = makeLoops()
    const stdio = new Client({ name: "test", version: "1" })
    let cluster, nats, app

    // Its own brokers: on shared ones, other files' consumers would be problems too.
    beforeAll(async () => {
      ;[cluster, nats] = await Promise.all([startRocketMq({ masters: 1 }), startScene()])
      await stageRocketMq(cluster, loops)
      await stageNats(nats, loops)
      const played = sleep(sceneMs)
      app = await startApp({
        settings: {
          nats: { url: nats.server.url },
          rocketmq: { clusters: { main: cluster.settings } },
          history: { enabled: true, interval_seconds: 5 },
        },
      })
      const args = [main, "stdio", "--nats", nats.server.url, "--rocketmq", `main=${cluster.nameserver}`]
      await stdio.connect(new StdioClientTransport({ command: process.execPath, args, stderr: "ignore" }))
      await played
    }, 240_000)

    afterAll(async () => {
      await Promise.all([loops.stop(), stdio.close(), app?.stop()])
      await Promise.all([nats?.stop(), cluster?.stop()])
    })

    describe.concurrent("one call lists the real problems in order, and the next gives the cause", () => {
      it("from a live look on stdio", () => expectTheRealProblems(stdio))
      it("with history", async () => {
        // As long as a live look's second glance, which outlasts RocketMQ's grace.
        await sleep(6000)
        await expectTheRealProblems(await app.connect())
      })
    })

    it("gives a RocketMQ broadcast group's queues as unknown, not as none", async () => {
      const input = { broker: "rocketmq", source: "healthy", consumer: "mirror", by_partition: true }
      expect((await app.callTool("get_lag_history", input)).structuredContent).toMatchObject({
        partitions: [{ name: "broker-a/0", backlog: null }],
        partition_count: 1,
      })
    })

    const sourceOf = async (each) =>
      (await each.run(LagSources.use(({ all }) => all))).find(({ broker }) => broker === "rocketmq")

    it("RocketMQ's listing asks by topic, and a sampler that waits for its turn holds up no caller", async () => {
      const narrow = await appOn(cluster, { max_sessions: 1 })
      onTestFinished(narrow.stop)
      const source = await sourceOf(narrow)
      const listInTurns = (turn) => Effect.provideService(source.list("main"), RequestPace, turn)
      const countRequests = async () => {
        // New topics and groups are searched once for a stopped master.
        await narrow.run(source.list("main"))
        let turns = 0
        await narrow.run(listInTurns(Effect.sync(() => void turns++)))
        return turns
      }
      // The brokers, 3 tables, the broadcast group's clients, and the ends of 7 topics, the dead letters and POP's log.
      expect(await countRequests()).toBe(14)
      for (let n = 0; n < 20; n++) {
        await cluster.createGroup(`more${n}`)
        await cluster.commit(`more${n}`, "abandoned", "broker-a", 0, 200)
      }
      expect(await countRequests()).toBe(14)

      const stalled = Effect.andThen(listInTurns(Effect.never), Effect.never)
      const { value } = await narrow.run(Effect.raceFirst(stalled, Effect.delay(source.list("main"), 50)))
      expect(value).toHaveLength(28)
    })

    it("a RocketMQ group's dead letters count only for the topic that they came from", async () => {
      await cluster.createTopic("sibling", { queues: 1 })
      await cluster.send("sibling", 1)
      await cluster.commit("lossy", "sibling", "broker-a", 0, 1)
      const source = await sourceOf(app)
      const { value } = await app.run(source.list("main"))
      const [lossy, sibling] = value.filter(({ name }) => name === "lossy")
      expect(lossy.measured.lost).toBeGreaterThan(100)
      expect(lossy.measured.lostAgoMs).toBeLessThan(60_000)
      const spared = { lost: 0, lostAgoMs: undefined }
      expect(sibling).toMatchObject({ source: "sibling", measured: spared })
      expect((await app.run(source.measure(sibling))).value).toMatchObject(spared)
    })

    it("a RocketMQ broker that isn't writable is an alarm, and a disabled group says so", async () => {
      await loops.stop()
      await cluster.createGroup("abandoned", { consumeEnable: false })
      await cluster.configureBroker("broker-a", { brokerPermission: "4" })
      const source = await sourceOf(app)
      const { value } = await app.run(source.list("main"))
      expect(value.find(({ name }) => name === "abandoned").measured.stoppedBecause).toContain("disabled")
      const alarms = await app.run(source.alarms("main"))
      expect(alarms).toMatchObject([{ name: "not writable broker-a" }])
      expect((await app.callTool(alarms[0].next.tool, alarms[0].next.arguments)).isError).toBeUndefined()
    })
  }),
)
