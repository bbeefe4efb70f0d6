// What is left on a real cluster of a master that stopped before mqdesk first looked.
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest"
import { describeWithBroker, startRocketMq } from "../support/brokers.ts"
import { appOn, patiently } from "./orders.ts"
import { request, succeed } from "./rawRequests.ts"

describeWithBroker("rocketmq", "a master that stopped before the first look", () => {
  let cluster, stranded
  const live = { topic: "events", group: "live" }
  const textOf = async (...args) => (await succeed(...args)).body.toString()

  beforeAll(async () => {
    cluster = await startRocketMq()
    await Promise.all([
      cluster.createTopic("orders"),
      cluster.createTopic("events", { queues: 1 }),
      cluster.createTopic("local", { queues: 1, brokers: ["broker-b"] }),
      // Through its retry topic, the client of `local` connects to both brokers.
      cluster.createTopic("%RETRY%stranded", { queues: 1 }),
      ...["billing", "live", "stranded"].map((group) => cluster.createGroup(group)),
    ])
    await cluster.send("orders", 80)
    for (const queueId of [0, 1, 2, 3]) await cluster.commit("billing", "orders", "broker-a", queueId, 10)
    await cluster.send("events", 2)
    const consumer = await cluster.startConsumer(live)
    await vi.waitFor(async () => expect(await consumer.consumed()).toBe(2), patiently)
    await cluster.send("local", 1)
    stranded = await cluster.startConsumer({ topic: "local", group: "stranded" })
    await vi.waitFor(async () => expect(await stranded.consumed()).toBe(1), patiently)
    await cluster.brokers[1].stop("SIGKILL")
    await vi.waitFor(
      async () => expect(await textOf(cluster.nameserver, 106)).not.toMatch("broker-b"),
      patiently,
    )
  }, 240_000)
  afterAll(() => cluster?.stop())

  /** Without the sampler, so that each test's own call makes the discovery. */
  const firstLook = async () => {
    const app = await appOn(cluster, {}, { history: { enabled: false } })
    onTestFinished(app.stop)
    return app
  }

  it("is named in a diagnosis by a client that holds its queues, and then remembered", async () => {
    const app = await firstLook()
    const reader = { topic: "events", consumer_group: "stranded" }
    const missing = { partial: true, warnings: expect.arrayContaining([expect.stringContaining("broker-b")]) }
    const { structuredContent } = await app.call("diagnose_consumer_lag", reader)
    expect(structuredContent).toMatchObject(missing)
    expect(structuredContent.data.root_causes.map(({ code }) => code)).toContain("broker_unavailable")
    expect((await app.call("get_consumer_lag", reader)).structuredContent).toMatchObject(missing)
  })

  const gapInHealth = async () => {
    const { structuredContent } = await (await firstLook()).callTool("check_health", {})
    expect(structuredContent.status).toBe("unhealthy")
    return structuredContent.problems.find(({ cause }) => cause === "broker_partly_unreachable")?.summary
  }

  it("is found by check_health through that client, and without it through message ids", async () => {
    expect(await gapInHealth()).toMatch("broker-b has no master")
    await stranded.stop()
    expect(await gapInHealth()).toMatch("sent to 8 queues")
  })

  it("is in no table once the clients have a new route", { timeout: 90_000 }, async () => {
    const [{ address }, stopped] = cluster.brokers
    const trace = new RegExp(`broker-b|${stopped.address}`)
    const consumerGroup = live.group
    const [, clientId] = /"clientId":"([^"]+)"/.exec(await textOf(address, 203, { consumerGroup }))
    const runningInfo = () => textOf(address, 307, { consumerGroup, clientId, jstackEnable: false })
    await expect.poll(runningInfo, { timeout: 60_000, interval: 500 }).not.toMatch(trace)
    const group = { clusterName: "DefaultCluster", brokerName: "broker-a" }
    const tables = await Promise.all([
      // Brokers, topics, system topics and the route.
      ...[106, 206, 304, 105].map((code) => textOf(cluster.nameserver, code, { topic: live.topic })),
      // Topics, settings, figures, offsets, groups and progress.
      ...[21, 26, 28, 43, 201, 208].map((code) => textOf(address, code, { consumerGroup })),
      textOf(cluster.nameserver, 901, group),
    ])
    for (const table of tables) expect(table).not.toMatch(trace)
    const members = await request(cluster.nameserver, 901, { ...group, brokerName: "broker-b" })
    expect(members.body.toString()).not.toMatch(stopped.address)
  })
})
