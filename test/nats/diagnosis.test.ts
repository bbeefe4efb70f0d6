import { setTimeout as sleep } from "node:timers/promises"
import { afterAll, beforeAll, expect, it } from "vitest"
import { reportOf } from "../../src/plugins/nats/diagnosis/tool.ts"
import { describeWithBroker } from "../support/brokers.ts"
import { startScene } from "./support.ts"

describeWithBroker("nats", "diagnosing a real consumer", () => {
  let scene
  beforeAll(async () => (scene = await startScene()))
  afterAll(() => scene.stop())

  const work = (handle) => async (consumer) =>
    void (await consumer.consume({ callback: handle, max_messages: 10 }))
  const acking = work((message) => message.ack())

  it.concurrent.each([
    ["nobody pulling", "nobody_pulling", {}],
    ["a push consumer without a subscriber", "nobody_pulling", { consumer: { deliver_subject: "nowhere" } }],
    [
      "max_ack_pending reached",
      "max_ack_pending_reached",
      { consumer: { max_ack_pending: 5 }, run: work(() => {}) },
    ],
    [
      "a message that always fails",
      "redelivery_loop",
      { run: work((message) => (message.seq === 3 ? message.nak(20) : message.ack())) },
    ],
    [
      "acks that never come",
      "redelivery_loop",
      { consumer: { ack_wait: 1e8, max_ack_pending: 5 }, run: work(() => {}) },
    ],
    ["a mistyped filter", "filter_matches_nothing", { filter: "typo", run: acking }],
    ["limits passing an idle consumer", "messages_discarded", { stream: { max_msgs: 10 } }],
    [
      "limits passing a consumer that stopped",
      "messages_discarded",
      { stream: { max_msgs: 10 }, before: async (consumer) => (await consumer.next()).ackAck() },
    ],
    ["a pause", "consumer_paused", { consumer: { pause_until: "2100-01-01T00:00:00Z" }, run: acking }],
    ["a consumer that keeps up", undefined, { run: acking }],
    ["a filtered one that keeps up", undefined, { filter: "new", run: acking }],
    ["one that keeps up within limits", undefined, { stream: { max_msgs: 100 }, run: acking }],
    ["a worker that is busy with its batch", undefined, { run: (consumer) => consumer.next() }],
    ["one made after old messages went", undefined, { stream: { max_msgs: 40 }, earlier: 100, run: acking }],
  ])("%s gives %s", async (title, code, { stream, consumer, filter, earlier = 1, before, run }) => {
    const name = title.replaceAll(" ", "_")
    await scene.manager.streams.add({ name, subjects: [`${name}.>`], ...stream })
    await scene.fill(`${name}.new`, earlier)
    await scene.manager.consumers.add(name, {
      durable_name: "c",
      ack_policy: "explicit",
      ...consumer,
      ...(filter && { filter_subject: `${name}.${filter}` }),
    })
    const open = () => scene.manager.jetstream().consumers.get(name, "c")
    if (before) await before(await open())
    await scene.fill(`${name}.new`, 30)
    if (run) await run(await open())
    // Lets the scene play out on the server's own clock.
    await sleep(1000)

    const report = await scene.ok("diagnose_consumer_lag", { stream: name, consumer: "c" })
    expect(report.root_causes[0]?.code, JSON.stringify(report.evidences)).toBe(code)
    expect(report.severity === "healthy").toBe(code === undefined)
    expect(reportOf(report.evidence_snapshot)).toEqual(report)
  })
})
