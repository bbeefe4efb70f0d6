import { Aedes } from "aedes"
import * as fc from "fast-check"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { describeWithBroker } from "../support/brokers.ts"
import {
  type App,
  appForTest,
  collected,
  device,
  mosquittoForTest,
  longWait,
  publish,
  startCollect,
} from "./support.ts"

const rounds = 5
const collectsPerRound = 200
const endings = ["completion", "timeout", "cancellation", "dropped connection", "shutdown"] as const

/** Gives a check for later if the collect is left for the shutdown to end. */
const runCollect = async (app: App, session: string, id: number, ending: (typeof endings)[number]) => {
  const topic = `cleanup/${id}`
  const headers = { "mcp-session-id": session }
  const connection = new AbortController()
  const args = { topic_filter: topic, max_messages: 1, timeout_seconds: ending === "timeout" ? 1 : 30 }
  const running = await startCollect(app, args, { id, headers, signal: connection.signal })
  const endsWith = async (reason: string) =>
    expect(collected(await running.result()).stop_reason).toBe(reason)

  if (ending === "shutdown") return () => endsWith("shutdown")
  if (ending === "timeout") await endsWith("timeout")
  else if (ending === "dropped connection") connection.abort()
  else if (ending === "completion") {
    await publish(app, { topic })
    await endsWith("max_messages")
  } else {
    await app.post(
      { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: id } },
      { headers },
    )
    expect(await running.result()).toBeUndefined()
  }
  return undefined
}

/** `subscriptions` counts ours as the broker sees them. */
const endThousandCollects = async (mqtt: object, subscriptions: () => number) => {
  for (let round = 0; round < rounds; round++) {
    const app = await appForTest({ ...mqtt, max_collects: collectsPerRound })
    const session = String(await app.openSession())
    const mix = fc.sample(fc.constantFrom(...endings), {
      seed: round,
      numRuns: collectsPerRound,
      unbiased: true,
    })
    const started = await Promise.all(mix.map((ending, id) => runCollect(app, session, id, ending)))
    const waiting = started.filter((check) => check !== undefined)

    // Checked before the shutdown, which would hide a leak from the other endings.
    await expect.poll(subscriptions, longWait).toBe(waiting.length)
    await Promise.all([app.stop(), ...waiting.map((check) => check())])
    expect(app.fiberCount()).toBe(0)
    await expect.poll(subscriptions, longWait).toBe(0)
  }
}

const leavesNoFiberWhileRunning = async (mqtt: object) => {
  const app = await appForTest({ ...mqtt, max_collects: 40 })
  const session = String(await app.openSession())
  const idle = app.fiberCount()
  const mix = endings
    .filter((ending) => ending !== "shutdown")
    .flatMap((ending) => Array.from({ length: 10 }, () => ending))
  await Promise.all(mix.map((ending, id) => runCollect(app, session, id, ending)))
  await expect.poll(app.fiberCount, longWait).toBeLessThanOrEqual(idle)
}

describe("cleanup on the embedded broker", () => {
  it("leaves no subscription or fiber after 1,000 collects", { timeout: 180_000 }, async () => {
    const spy = vi.spyOn(Aedes.prototype, "listen")
    onTestFinished(() => spy.mockRestore())
    // aedes has no public count, so this reads its routing table.
    type Routing = {
      readonly mq: { readonly _matcher: { readonly match: (topic: string) => Array<unknown> } }
    }
    const subscriptions = () => {
      const { _matcher: matcher } = (spy.mock.contexts.at(-1) as Routing).mq
      return Array.from({ length: collectsPerRound }, (_, id) => matcher.match(`cleanup/${id}`)).flat().length
    }
    await endThousandCollects({}, subscriptions)
    expect(spy).toHaveBeenCalledTimes(rounds)
  })

  it("leaves no fiber in a service that keeps running", () => leavesNoFiberWhileRunning({}))
})

describeWithBroker("mosquitto", "cleanup on Mosquitto", () => {
  it("leaves no subscription, connection or fiber after 1,000 collects", { timeout: 180_000 }, async () => {
    const broker = await mosquittoForTest({ config: ["sys_interval 1"] })
    const observer = await device(broker.url)
    const counts = new Map<string, number>()
    observer.on("message", (topic, payload) => counts.set(topic, Number(payload.toString())))
    await observer.subscribeAsync("$SYS/broker/#")
    // The observer is one client with one subscription.
    const ours = (name: string) => (counts.get(`$SYS/broker/${name}`) ?? Number.NaN) - 1

    await endThousandCollects({ url: broker.url }, () => ours("subscriptions/count"))
    await expect.poll(() => [ours("clients/connected"), ours("clients/total")], longWait).toEqual([0, 0])
  })

  it("leaves no fiber in a service that keeps running", async () =>
    leavesNoFiberWhileRunning({ url: (await mosquittoForTest()).url }))
})
