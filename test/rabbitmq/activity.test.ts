import fc from "fast-check"
import { describe, expect, it } from "vitest"
import { activityOf, isDepthStale, isLooping } from "../../src/plugins/rabbitmq/activity/Activity.ts"
import {
  discardedCount,
  expiredOf,
  likelyPastLimit,
  missingOf,
  rejectedOf,
} from "../../src/plugins/rabbitmq/activity/discards.ts"
import { timelineOf } from "../../src/plugins/rabbitmq/activity/Timeline.ts"

const seeded = { seed: 20, numRuns: 300 }
const windowSteps = 61

const step = fc.record({ arrive: fc.nat(50), finish: fc.nat(60), drop: fc.oneof(fc.constant(0), fc.nat(5)) })
const steps = fc.array(step, { minLength: 100, maxLength: 100 })

/** Runs a queue, and reports its last five minutes as the API would. `staleBy` is how many steps a depth trails. */
const simulate = (all, staleBy = () => 0) => {
  const state = { published: 0, finished: 0, dropped: 0, depth: 0 }
  const states = all.map(({ arrive, finish, drop }) => {
    const finished = Math.min(finish, state.depth + arrive)
    const dropped = Math.min(drop, state.depth + arrive - finished)
    state.published += arrive
    state.finished += finished
    state.dropped += dropped
    state.depth += arrive - finished - dropped
    return { ...state }
  })
  const details = (valueAt) => ({
    samples: states
      .map((_, index) => ({ sample: valueAt(index), timestamp: 5000 * index }))
      .slice(-windowSteps)
      .toReversed(),
  })
  const timeline = timelineOf(
    {
      publish_details: details((at) => states[at].published),
      ack_details: details((at) => states[at].finished),
    },
    details((at) => states[Math.max(0, at - staleBy(at))].depth),
  )
  return { timeline, states, last: states.at(-1) }
}

/** A timeline whose series are functions of the step. */
const timelineWith = (series) =>
  Object.fromEntries(
    ["depth", "published", "delivered", "redelivered", "finished", "fetched", "polled"].map((name) => [
      name,
      Array.from({ length: windowSteps }, (_, at) => series[name]?.(at) ?? 0),
    ]),
  )

describe("a RabbitMQ queue's timeline", () => {
  it("counts the rejections in busy traffic to within the prefetch, and never more, though the depth shows nothing", () =>
    fc.assert(
      fc.property(
        fc.nat(5),
        fc.array(fc.nat(10), { minLength: windowSteps, maxLength: windowSteps }),
        (rejectedPerStep, held) => {
          const timeline = timelineWith({
            finished: (at) => 5000 * at,
            delivered: (at) => (5000 + rejectedPerStep + 7) * at + held[at],
            redelivered: (at) => 7 * at,
          })
          const rejected = rejectedPerStep * (windowSteps - 1)
          const count = discardedCount(rejectedOf(timeline, 10))
          expect(count).toBeLessThanOrEqual(rejected)
          expect(count).toBeGreaterThanOrEqual(rejected - rejectedPerStep - 20)
        },
      ),
      seeded,
    ))

  it("takes messages that came back once for no loop, and those that come back every 15 seconds for one", () => {
    const loops = (redelivered, finished?) =>
      isLooping(activityOf(timelineWith({ delivered: redelivered, redelivered, finished })))
    const steadily = (at) => 100 * at
    expect(loops((at) => (at > 58 ? 100 : 0))).toBe(false)
    expect(loops(steadily, steadily)).toBe(false)
    for (const phase of [0, 1, 2]) expect(loops((at) => Math.floor((at + phase) / 3))).toBe(true)
  })

  it("tells one message that reached the delivery limit from as many redeliveries that were finished", () => {
    const withGone = (gone) =>
      timelineWith({
        finished: (at) => 40 * at,
        redelivered: (at) => (at < 50 ? 0 : 20),
        delivered: (at) => 40 * at + (at % 2) + (at < 50 ? 0 : 20 + gone),
        depth: (at) => (at + 1) % 2,
      })
    expect([0, 1].map((gone) => discardedCount(likelyPastLimit(withGone(gone), 20)))).toEqual([0, 1])
    expect(discardedCount(likelyPastLimit(withGone(1), 21))).toBe(0)
  })

  it("finds a steady loss to the delivery limit in a queue that is never empty", () => {
    const losing = (perStep) =>
      timelineWith({
        finished: (at) => 15 * at,
        redelivered: (at) => at,
        delivered: (at) => (16 + perStep) * at + 3 + (at % 4),
        depth: (at) => 3 + ((at + 2) % 4),
      })
    expect(discardedCount(likelyPastLimit(losing(0), 1))).toBe(0)
    expect(discardedCount(likelyPastLimit(losing(1), 1))).toBeGreaterThan(45)
  })

  it("knows that what waited for longer than its TTL has expired, though no total counts it", () => {
    const holding = timelineWith({ depth: (at) => (at < 50 ? 0 : 3) })
    expect([3000, 60_000].map((ttlMs) => expiredOf(holding, ttlMs))).toEqual([3, 0])
  })

  it("sees a depth whose floor rises minute by minute, and not one that only swings", () => {
    const isRising = (depth) => activityOf(timelineWith({ depth })).is_floor_rising
    expect(isRising((at) => Math.floor(at / 4) + (at % 3))).toBe(true)
    expect(isRising((at) => 5 + (at % 7))).toBeUndefined()
  })

  it("distrusts a depth that stands still only while the queue fills", () => {
    const published = (at) => 25 * at
    const stopped = timelineWith({ published, finished: (at) => published(Math.min(at, 57)) })
    expect(isDepthStale(stopped, 75)).toBe(true)
    expect(isDepthStale(stopped, 0)).toBe(false)
    expect(isDepthStale(timelineWith({ published, finished: published }), 75)).toBe(false)
  })

  it("never counts more discards than there were, however its depth trails", () =>
    fc.assert(
      fc.property(steps, fc.array(fc.nat(2), { minLength: 100, maxLength: 100 }), (all, staleness) => {
        const { timeline, states, last } = simulate(all, (at) => staleness[at])
        const dropped = last.dropped - states.at(-windowSteps).dropped
        expect(discardedCount(missingOf(timeline, last.depth))).toBeLessThanOrEqual(dropped)
      }),
      seeded,
    ))

  it("counts none when the depth shows a batch acknowledged before the totals do", () => {
    const published = (at) => 25 * Math.max(0, at - 40)
    const depth = (at) => (at < windowSteps - 1 ? published(at) : 0)
    expect(discardedCount(missingOf(timelineWith({ published, depth })))).toBe(0)
  })

  it("counts none for a queue that loses nothing, though its depth is reported once a minute", () =>
    fc.assert(
      fc.property(steps, fc.nat(11), (all, phase) => {
        const lossless = all.map((each) => ({ ...each, drop: 0 }))
        const { timeline, last } = simulate(lossless, (at) => (at + phase) % 12)
        expect(discardedCount(missingOf(timeline, last.depth))).toBe(0)
      }),
      seeded,
    ))

  it("counts every discard of a queue that was unused before, and is quiet again", () =>
    fc.assert(
      fc.property(steps, (all) => {
        const quiet = { arrive: 0, finish: 0, drop: 0 }
        const { timeline, last } = simulate(all.map((each, at) => (at < 45 || at > 96 ? quiet : each)))
        expect(discardedCount(missingOf(timeline, last.depth))).toBe(last.dropped)
      }),
      seeded,
    ))

  it.for([1, 2])("takes a burst that ended %i samples ago for no lasting rate", (ago) => {
    const all = Array.from({ length: 100 }, (_, at) => ({
      arrive: at === 99 - ago ? 1500 : 0,
      finish: 100,
      drop: 0,
    }))
    expect(activityOf(simulate(all).timeline).published_per_second).toBe(0)
  })

  it("finds a worker's period, and its rate over whole periods", () =>
    fc.assert(
      fc.property(fc.integer({ min: 2, max: 12 }), fc.nat(11), (period, phase) => {
        const all = Array.from({ length: 100 }, (_, at) => ({
          arrive: 10,
          finish: (at + phase) % period ? 0 : 1e6,
          drop: 0,
        }))
        const activity = activityOf(simulate(all).timeline)
        expect(activity).toMatchObject({
          usual_pause_seconds: 5 * period,
          finished_per_second: 2,
          published_per_second: 2,
        })
        expect(activity.oldest_age_seconds).toBeLessThan(5 * period)
      }),
      seeded,
    ))
})
