// Each case is staged on the real broker, and diagnosed once.
import { beforeAll, describe, expect, it, vi } from "vitest"
import { reportOf } from "../../src/plugins/rabbitmq/diagnosis/report.ts"
import { describeWithBroker } from "../support/brokers.ts"
import { clientsOf, deadLetterTo, hang } from "./scenes.ts"
import { versions, withRabbitMq } from "./support.ts"

vi.setConfig({ testTimeout: 120_000 })

const expectCauses = (report, ...codes) => expect(report.codes, report.summary).toEqual(codes)
const expectFirst = (report, code, text = "") =>
  expect([report.codes[0], report.summary]).toEqual([code, expect.stringContaining(text)])
const expectHealthy = (report) =>
  expect([report.severity, report.partial], report.summary).toEqual(["healthy", false])

/** Nobody consumes from the first. The second has a consumer, and the third is a delay before that. */
const [toParking, toWork, toNextDelay] = ["parking", "work", "next delay"].map(deadLetterTo)

const queueCases = (staged) => {
  staged("finds no consumers", async ({ send, diagnose }) => {
    await send(30)
    const report = await diagnose()
    expectCauses(report, "consumers_offline")
    expect(report.metrics).toMatchObject({ total_lag: 30, consumption_per_second: 0 })
  })

  staged("finds consumers that have just got stuck", async ({ send, consume, diagnose }) => {
    await send(100)
    await consume({ prefetch: 5, outcome: (_, count) => (count < 20 ? "ack" : "hang") })
    const report = await diagnose()
    expectCauses(report, "consumers_stuck")
    expect(report.summary).toContain("5 messages are unacknowledged")
  })

  staged(
    "finds one stuck consumer beside one that keeps up",
    async ({ send, produce, consume, diagnose }) => {
      await consume({ prefetch: 3, outcome: hang })
      await send(3)
      await consume()
      await produce(10)
      expectCauses(await diagnose(), "consumers_stuck")
    },
  )

  staged(
    "finds a requeue loop",
    async ({ send, consume, diagnose }) => {
      await send(5)
      await consume({ delayMs: 100, outcome: () => "requeue" })
      expectCauses(await diagnose(), "requeue_loop")
    },
    { quorum: { "x-delivery-limit": 100_000 } },
  )

  staged("finds slow consumers", async ({ produce, consume, diagnose }) => {
    await consume({ delayMs: 500 })
    await produce(10)
    expectCauses(await diagnose(), "slow_consumers")
  })

  staged("finds a consumer that hoards", async ({ send, consume, diagnose }) => {
    await consume({ prefetch: 0, delayMs: 200 })
    await send(500)
    await consume({ prefetch: 10 })
    expectFirst(await diagnose(), "consumer_hoarding")
  })

  staged(
    "finds a stuck single active consumer",
    async ({ send, consume, diagnose }) => {
      await consume({ prefetch: 1, outcome: hang })
      await consume()
      await send(20)
      expectCauses(await diagnose(), "single_active_consumer_stuck")
    },
    { all: { "x-single-active-consumer": true } },
  )

  staged(
    "finds a length limit that has just discarded",
    async ({ send, diagnose }) => {
      await send(100)
      const report = await diagnose()
      expectCauses(report, "messages_discarded", "consumers_offline")
      expect(report.summary).toMatch(/At least 90 messages.*length limit of 10/)
    },
    { all: { "x-max-length": 10 } },
  )

  staged(
    "finds a TTL that keeps the queue empty",
    async ({ produce, diagnose }) => {
      await produce(5)
      expectFirst(await diagnose(), "messages_discarded", "TTL of 50 ms")
    },
    { all: { "x-message-ttl": 50 } },
  )

  staged(
    "finds a consumer that rejects everything",
    async ({ produce, consume, diagnose }) => {
      await consume({ outcome: () => "reject" })
      await produce(5)
      expectFirst(await diagnose(), "messages_discarded", "reject")
    },
    { all: toParking },
  )

  staged(
    "finds a full queue that refuses publishes",
    async ({ produce, diagnose }) => {
      await produce(10)
      expectFirst(await diagnose(), "publishes_refused")
    },
    { all: { "x-max-length": 5, "x-overflow": "reject-publish" } },
  )

  staged("calls a busy queue healthy", async ({ produce, consume, diagnose }) => {
    await consume({ delayMs: 5 })
    await produce(20)
    const report = await diagnose()
    expectHealthy(report)
    expect(JSON.stringify(report).length).toBeLessThan(4096)
  })

  staged("calls a burst that is being cleared healthy", async ({ send, consume, diagnose }) => {
    await send(600)
    await consume({ delayMs: 50 })
    expectHealthy(await diagnose())
  })

  staged("calls a polled queue healthy", async ({ produce, poll, diagnose }) => {
    await produce(5)
    await poll(7000)
    expectHealthy(await diagnose())
  })

  staged(
    "calls a delay queue healthy",
    async ({ produce, diagnose }) => {
      await produce(5)
      expectHealthy(await diagnose())
    },
    { all: { "x-message-ttl": 4000, ...toWork } },
  )

  staged(
    "calls a delay queue healthy that leads to another",
    async ({ send, diagnose }) => {
      await send(30)
      expectHealthy(await diagnose())
    },
    { all: { "x-message-ttl": 600_000, ...toNextDelay } },
  )

  staged(
    "does not vouch for a queue whose messages expire to where nobody consumes",
    async ({ send, diagnose }) => {
      await send(30)
      expect(await diagnose()).toMatchObject({
        severity: "unknown",
        codes: [],
        summary: expect.stringContaining("not seen to reach a queue that anybody consumes from"),
      })
    },
    { all: { "x-message-ttl": 600_000, ...toParking } },
  )

  staged(
    "calls a delay queue healthy whose messages have their own expiration",
    async ({ send, diagnose }) => {
      await send(30, { expiration: 100 })
      await send(10, { expiration: 600_000 })
      // They must show in two samples.
      await diagnose()
      expectHealthy(await diagnose())
    },
    { all: toWork },
  )

  staged(
    "takes a backlog in which a few messages expired for no delay queue",
    async ({ send, diagnose }) => {
      await send(3, { expiration: 0 })
      await send(500)
      await diagnose()
      expect((await diagnose()).codes).toContain("consumers_offline")
    },
    { all: toParking },
  )

  staged(
    "finds a delay queue that leads nowhere",
    async ({ send, diagnose }) => {
      await send(10)
      expectFirst(await diagnose(), "messages_discarded", "TTL")
    },
    { all: { "x-message-ttl": 100, "x-dead-letter-exchange": "absent" } },
  )
}

/** Faults that resemble another, or that hide in good traffic. */
const lookalikeCases = (staged, rabbit) => {
  staged("takes a returned backlog for no loop", async ({ queue, send, consume, diagnose }) => {
    await send(1500)
    const crashing = clientsOf(rabbit.stage, queue)
    const held = Promise.withResolvers()
    await crashing.consume({
      prefetch: 1500,
      outcome: (_, count) => (count === 1499 && held.resolve(), "hang"),
    })
    await held.promise
    await crashing.stop()
    await consume({ delayMs: 50 })
    expectHealthy(await diagnose())
  })

  staged(
    "finds a stuck consumer on a channel that keeps up",
    async ({ queue, shareChannel, send, trickle, diagnose }) => {
      await shareChannel(4, [queue, Infinity], [queue, 0])
      await send(20)
      trickle(2100)
      expectCauses(await diagnose(), "consumers_stuck")
    },
  )

  staged(
    "does not vouch for a stuck consumer whose channel has another queue, in busy traffic",
    async ({ queue, shareChannel, produce, consume, diagnose }) => {
      await shareChannel(5, [queue, Infinity], ["work", 0])
      await consume()
      await produce(20)
      const { severity, summary } = await diagnose()
      expect(severity).not.toBe("healthy")
      expect(summary).toMatch(/shares? th(at|e) channel/)
    },
  )

  staged(
    "calls consumers that share a channel healthy",
    async ({ queue, shareChannel, produce, diagnose }) => {
      await shareChannel(10, [queue, 10], [queue, 50])
      await produce(5)
      expectHealthy(await diagnose())
    },
  )

  staged(
    "raises no alarm on busy consumers that share a channel",
    async ({ queue, shareChannel, produce, diagnose }) => {
      await shareChannel(10, [queue, 600], [queue, 700], [queue, 800])
      await produce(20)
      expectCauses(await diagnose())
    },
  )

  staged("finds consumers that keep crashing", async ({ send, crash, diagnose }) => {
    await send(50)
    await crash(6000)
    expectCauses(await diagnose(), "requeue_loop")
  })

  staged("finds a few rejections that nothing keeps", async ({ produce, consume, send, diagnose }) => {
    await consume({ outcome: ({ properties }) => (properties.type ? "reject" : "ack") })
    await produce(20)
    await send(60, { type: "bad" })
    // They must show in two samples.
    await diagnose()
    expectFirst(await diagnose(), "messages_discarded", "reject")
  })

  staged(
    "finds a delay queue whose key matches no binding",
    async ({ send, diagnose }) => {
      await rabbit.stage.channel.bindQueue("parking", "amq.direct", "right")
      await send(10)
      const report = await diagnose()
      expectFirst(report, "messages_discarded", "reaches no other queue")
      expect(report.severity).toBe("high")
    },
    {
      all: {
        "x-message-ttl": 100,
        "x-dead-letter-exchange": "amq.direct",
        "x-dead-letter-routing-key": "wrong",
      },
    },
  )

  staged(
    "finds a delay queue whose messages keep a key that matches no binding",
    async ({ send, diagnose }) => {
      await rabbit.stage.channel.bindQueue("work", "amq.topic", "orders.*")
      await send(10)
      expectFirst(await diagnose(), "messages_discarded", "reaches no other queue")
    },
    { all: { "x-message-ttl": 100, "x-dead-letter-exchange": "amq.topic" } },
  )

  staged("takes retries through a delay queue for neither a loss nor a loop", async ({ queue, diagnose }) => {
    const [work, wait] = [`${queue} work`, `${queue} wait`]
    await rabbit.stage.declare(wait, { "x-message-ttl": 1000, ...deadLetterTo(work) })
    await rabbit.stage.declare(work, { "x-queue-type": queue.split(" ").at(-1), ...deadLetterTo(wait) })
    const clients = clientsOf(rabbit.stage, work)
    const triesOf = ({ properties }) => properties.headers?.["x-death"]?.[0].count ?? 0
    await clients.consume({ prefetch: 2, outcome: (message) => (triesOf(message) < 2 ? "reject" : "ack") })
    await clients.send(20)
    clients.trickle(700)
    expectCauses(await diagnose(work).finally(clients.stop))
  })

  staged(
    "dates the oldest message of a queue that drops its oldest",
    async ({ produce, diagnose }) => {
      await produce(10)
      await diagnose()
      expect((await diagnose()).metrics.oldest_message_age_seconds).toBeLessThanOrEqual(10)
    },
    { all: { "x-max-length": 5 } },
  )
}

const otherCases = (stagedAs) => {
  stagedAs("quorum")(
    "finds a delivery limit",
    async ({ send, consume, diagnose }) => {
      await consume({ outcome: () => "requeue" })
      await send(10)
      expectFirst(await diagnose(), "messages_discarded", "delivery limit of 2")
    },
    { all: { "x-delivery-limit": 2 } },
  )

  stagedAs("classic")("takes a global prefetch for a limit", async ({ send, consume, diagnose }) => {
    await send(100)
    await consume({ prefetch: 30, isGlobal: true, outcome: hang })
    expectCauses(await diagnose(), "consumers_stuck")
  })

  stagedAs("classic")(
    "finds one poison message among good ones",
    async ({ send, produce, retryForever, diagnose }) => {
      await retryForever("poison", 1000)
      await send(1, { type: "poison" })
      await produce(8)
      // It takes a while to tell from a passing failure.
      await diagnose()
      expectCauses(await diagnose(), "requeue_loop")
    },
  )

  stagedAs("classic")("calls a new, empty queue healthy", async ({ diagnose }) =>
    expectHealthy(await diagnose()),
  )

  stagedAs("classic")(
    "calls a consumer that needn't acknowledge healthy",
    async ({ produce, consume, diagnose }) => {
      await consume({ noAck: true, prefetch: 0 })
      await produce(10)
      expectHealthy(await diagnose())
    },
  )

  stagedAs("stream")("calls a stream that was read healthy", async ({ send, consume, diagnose }) => {
    await send(50)
    await consume({ arguments: { "x-stream-offset": "first" } })
    const report = await diagnose()
    expectHealthy(report)
    expect(report.metrics.total_lag).toBeNull()
  })

  stagedAs("stream")("finds a stream's stuck reader", async ({ send, consume, diagnose }) => {
    await send(50)
    await consume({ outcome: hang, arguments: { "x-stream-offset": "first" } })
    expectCauses(await diagnose(), "consumers_stuck")
  })
}

describeWithBroker("rabbitmq", "the RabbitMQ diagnosis", () => {
  describe.concurrent.for(versions)("on RabbitMQ %s", (version) => {
    const rabbit = withRabbitMq("diagnosis", { version })

    beforeAll(async () => {
      await rabbit.stage.declare("parking")
      await rabbit.stage.declare("work")
      await rabbit.stage.declare("next delay", { "x-message-ttl": 1000, ...toWork })
      await clientsOf(rabbit.stage, "work").consume()
    })

    /** `args` has the arguments for queues of every type, or of one. */
    const stagedAs =
      (type) =>
      (title, body, args = {}) =>
        it(`${title} (${type})`, async ({ onTestFinished }) => {
          const queue = `${title} ${type}`
          await rabbit.stage.declare(queue, { "x-queue-type": type, ...args.all, ...args[type] })
          const clients = clientsOf(rabbit.stage, queue)
          onTestFinished(clients.stop)
          const diagnose = async (name = queue) => {
            const report = await rabbit.call("diagnose_queue", { queue: name })
            expect(reportOf(report.evidence_snapshot)).toEqual(report)
            return { ...report, codes: report.root_causes.map(({ code }) => code) }
          }
          await body({ ...clients, queue, diagnose })
        })

    queueCases(stagedAs("classic"))
    queueCases(stagedAs("quorum"))
    lookalikeCases(stagedAs("classic"), rabbit)
    lookalikeCases(stagedAs("quorum"), rabbit)
    otherCases(stagedAs)

    stagedAs("quorum")(
      "takes a negative delivery limit as this version does",
      async ({ send, consume, diagnose }) => {
        await consume({ delayMs: 100, outcome: () => "requeue" })
        await send(5)
        const report = await diagnose()
        if (version === "3") expectFirst(report, "messages_discarded", "delivery limit of 0")
        else expectCauses(report, "requeue_loop")
      },
      { all: { "x-delivery-limit": -1 } },
    )
  })
})
