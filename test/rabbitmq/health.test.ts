// On a broker of its own, since the health check sees every vhost and an alarm reaches every publisher.
import { afterAll, beforeAll, expect, it, vi } from "vitest"
import { startRabbitMq } from "../../scripts/brokers/rabbitmq/server.ts"
import { manage, stageOn } from "../../scripts/brokers/rabbitmq/stage.ts"
import { temporaryFolder } from "../../scripts/support/cleanup.ts"
import { checkedCalls, startApp } from "../support/app.ts"
import { describeWithBroker } from "../support/brokers.ts"
import { clientsOf, deadLetterTo, hang } from "./scenes.ts"
import { settingsOf } from "./support.ts"

const patiently = { timeout: 60_000, interval: 500 }

describeWithBroker("rabbitmq", "the health of RabbitMQ", () => {
  let broker, stage
  const started = []

  /** A service that has no history, so its check takes a live look. */
  const serviceOn = async (url = broker.url) => {
    const app = await startApp({ settings: settingsOf({ url }) })
    started.push(app)
    const { call } = checkedCalls(app, "")
    return {
      app,
      call,
      check: (more?, options?) => call("check_health", { broker: "rabbitmq", ...more }, options),
    }
  }

  const queueOf = async (name, args?) => {
    await stage.declare(name, args)
    const clients = clientsOf(stage, name)
    started.push(clients)
    return clients
  }

  beforeAll(async () => {
    broker = await startRabbitMq()
    stage = await stageOn(broker, "shop")
    await (await queueOf("offline")).produce(5)
    const stuck = await queueOf("stuck", { "x-queue-type": "quorum" })
    await stuck.consume({ prefetch: 2, outcome: hang })
    await stuck.produce(5)
    await (await queueOf("expiring", { "x-message-ttl": 50 })).produce(5)
    const fine = await queueOf("fine-busy")
    await fine.consume()
    await fine.produce(10)
    await (await queueOf("fine-delay", { "x-message-ttl": 3000, ...deadLetterTo("fine-busy") })).produce(5)
    await (await queueOf("doubtful", { "x-message-ttl": 600_000, ...deadLetterTo("offline") })).send(5)
    await (await queueOf("fine-stream", { "x-queue-type": "stream" })).send(100)
    await queueOf("fine-idle")
    // By then the faults have lasted for longer than a consumer may pause.
    await vi.waitFor(
      async () =>
        expect((await stage.manage("GET", ["queues", "shop", "stuck"])).messages).toBeGreaterThan(125),
      patiently,
    )
  }, 240_000)

  afterAll(async () => {
    await Promise.allSettled(started.map((each) => each.stop()))
    await broker?.stop()
  })

  it.concurrent("ranks loss above stuck traffic, and gives the call that finds the cause", async () => {
    const { call, check } = await serviceOn()
    const { status, problems } = await check()
    expect([status, problems[0].source]).toEqual(["unhealthy", "expiring"])
    expect(Object.fromEntries(problems.map(({ source, cause }) => [source, cause]))).toEqual({
      expiring: "messages_lost",
      offline: "no_consumers",
      stuck: "stuck",
    })
    const { next } = problems.find(({ source }) => source === "offline")
    expect((await call(next.tool, next.arguments)).root_causes[0].code).toBe("consumers_offline")
  })

  it.concurrent("calls busy, idle and delay queues healthy, and leaves streams out", async () => {
    const { check } = await serviceOn()
    expect(await check({ filter: "fine" })).toMatchObject({ status: "healthy", checked: 3 })
  })

  it.concurrent("does not vouch for a queue whose messages expire to where nobody consumes", async () => {
    const { check } = await serviceOn()
    expect(await check({ filter: "doubtful" })).toMatchObject({ status: "unknown", problems: [] })
  })

  it.concurrent("remembers a work queue's consumers through a restart of both the broker and the service", async ({
    onTestFinished,
  }) => {
    const restarting = await startRabbitMq()
    onTestFinished(restarting.stop)
    const options = {
      settings: {
        ...settingsOf(restarting),
        data_dir: temporaryFolder("work-queue"),
        history: { enabled: true, interval_seconds: 1 },
      },
    }
    /** A handler of the dead letters makes `orders` look just like a delay queue. */
    const stageFailures = async () => {
      const staged = await stageOn(restarting)
      await staged.declare("failures")
      await staged.declare("orders", { "x-message-ttl": 600_000, ...deadLetterTo("failures") })
      await clientsOf(staged, "failures").consume()
      return staged
    }
    const before = await stageFailures()
    await clientsOf(before, "orders").consume()
    const first = await startApp(options)
    await vi.waitFor(async () => {
      expect((await before.manage("GET", ["queues", "/", "orders"])).consumers).toBe(1)
    }, patiently)
    // The watch lasts for several rounds of sampling.
    await checkedCalls(first, "").call("rabbitmq_diagnose_queue", { queue: "orders" })
    await Promise.all([first.stop(), before.close()])

    await restarting.restart()
    const after = await stageFailures()
    onTestFinished(after.close)
    await after.send("orders", 30)
    const second = await startApp(options)
    started.push(second)
    const { call } = checkedCalls(second, "")
    const report = await call("rabbitmq_diagnose_queue", { queue: "orders" })
    expect(report.root_causes[0]?.code, report.summary).toBe("consumers_offline")
    expect((await call("check_health", {})).problems).toMatchObject([{ source: "orders" }])
  }, 240_000)

  it.concurrent("shows a confined key only its own queues", async () => {
    const { app, check } = await serviceOn()
    const { api_secret: secret } = await app.createKey({
      name: "team",
      scopes: ["rabbitmq:read"],
      allow: ["rabbitmq:off*@shop"],
    })
    const report = await check({}, { secret })
    expect([report.checked, report.problems.map(({ source }) => source)]).toEqual([1, ["offline"]])
  })

  it.concurrent("does not take a vhost that its user lacks for one with no queues", async () => {
    await manage(broker.url, "PUT", ["users", "watcher"], { password: "secret", tags: "monitoring" })
    await manage(broker.url, "PUT", ["permissions", "/", "watcher"], {
      configure: "^$",
      write: "^$",
      read: "^$",
    })
    const { check } = await serviceOn(broker.url.replace("guest:guest", "watcher:secret"))
    const { status, unreachable } = await check()
    expect([status, unreachable[0].reason]).toEqual(["unhealthy", expect.stringContaining('vhost "shop"')])
  })

  it.concurrent("calls no consumer stuck or healthy on a broker that keeps no rates", async ({
    onTestFinished,
  }) => {
    const rateless = await startRabbitMq({ config: ["management.rates_mode = none"] })
    const ratelessStage = await stageOn(rateless)
    await ratelessStage.declare("busy")
    const { produce, consume, stop } = clientsOf(ratelessStage, "busy")
    onTestFinished(() => stop().finally(rateless.stop))
    await consume({ delayMs: 200 })
    await produce(10)
    // By then it has worked for longer than a consumer may pause.
    await vi.waitFor(async () => {
      const { messages } = await ratelessStage.manage("GET", ["queues", "/", "busy"])
      expect(messages).toBeGreaterThan(100)
    }, patiently)
    const { check } = await serviceOn(rateless.url)
    expect(await check()).toMatchObject({ status: "unknown", problems: [] })
  }, 240_000)

  it("reports an alarm, which is the first cause for queues of either type", async () => {
    await broker.rabbitmqctl("set_disk_free_limit", "100000GB")
    await vi.waitFor(
      () => expect(stage.manage("GET", ["health", "checks", "alarms"])).rejects.toThrow("503"),
      patiently,
    )
    const { call, check } = await serviceOn()
    const [health, ...reports] = await Promise.all([
      check({ filter: "fine-idle" }),
      ...["fine-idle", "stuck"].map((queue) => call("rabbitmq_diagnose_queue", { vhost: "shop", queue })),
    ])
    await broker.rabbitmqctl("set_disk_free_limit", "1MB")
    expect(health.problems).toMatchObject([
      { cause: "broker_alarm", summary: expect.stringContaining("disk space alarm") },
    ])
    expect(reports.map(({ root_causes }) => root_causes[0].code)).toEqual([
      "publishers_blocked",
      "publishers_blocked",
    ])
  })
})
