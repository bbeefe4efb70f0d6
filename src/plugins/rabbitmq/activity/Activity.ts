// What a timeline says of a queue's consumers. A time is in seconds before its last sample, and null if never in it.
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"
import { Figure, rounded } from "../../../toolkit/Flow.ts"
import {
  riseOver,
  roseAt,
  secondsSince,
  secondsSinceRise,
  stepSeconds,
  type Timeline,
  valueAt,
  windowSeconds,
} from "./Timeline.ts"

export const Activity = Schema.Struct({
  published_ago: Figure,
  delivered_ago: Figure,
  finished_ago: Figure,
  redelivered_ago: Figure,
  polled_ago: Figure,
  /** For how long the queue has not been empty. */
  occupied_seconds: Schema.Finite,
  /** How long the oldest message has waited, if they are finished in order. */
  oldest_age_seconds: Schema.Finite,
  /** A pause that the consumers made more than once while messages waited. */
  usual_pause_seconds: Schema.Finite,
  /** The least depth has risen in each of the last minutes. */
  is_floor_rising: Schema.optionalKey(Schema.Boolean),
  published_per_second: Schema.Finite,
  finished_per_second: Schema.Finite,
  /** For how long redeliveries have gone on; 0 after a single burst, such as a consumer's restart. */
  redelivering_seconds: Schema.Finite,
  redelivered_per_second: Schema.Finite,
  /** Redeliveries that were not finished either. A backlog that was returned once, and is being worked off, has none. */
  requeued_per_second: Schema.Finite,
})
export type Activity = typeof Activity.Type

/** The second longest, since one long pause was an outage. `isWaiting` says in which steps there was work. */
export const usualPauseOf = ({ finished }: Timeline, isWaiting: (index: number) => boolean): number => {
  const pauses: Array<number> = []
  let idleSteps = 0
  for (const index of finished.keys()) {
    if (roseAt(finished, index)) pauses.push(idleSteps)
    idleSteps = roseAt(finished, index) || !isWaiting(index) ? 0 : idleSteps + 1
  }
  const steps = pauses.toSorted((a, b) => b - a)[1] ?? 0
  return steps === 0 ? 0 : (steps + 1) * stepSeconds
}

/** Consumers that finish nothing for this long have stopped, unless they usually pause. */
export const minStallSeconds = 15

/** For how long consumers may finish nothing before they count as stopped. */
export const toleratedSeconds = (usualPause: number): number => Math.max(minStallSeconds, 1.5 * usualPause)

const perSecond = (count: number, steps: number) => (steps === 0 ? 0 : rounded(count / (steps * stepSeconds)))

/** A loop that goes through a consumer's crash and restart leaves gaps. */
const maxLoopGapSteps = minStallSeconds / stepSeconds
const maxLoopRateSteps = 6

const redeliveriesOf = ({ delivered, redelivered, finished }: Timeline) => {
  const last = redelivered.length - 1
  // Goes back through the steps with a redelivery, until there is a long gap.
  const run: Array<number> = []
  for (let index = last; index > 0 && (run.at(-1) ?? last + 1) - index <= maxLoopGapSteps; index--)
    if (roseAt(redelivered, index)) run.push(index)
  const runSteps = run.length < 2 ? 0 : last - Math.min(...run)
  const steps = Math.min(runSteps, maxLoopRateSteps)
  const count = riseOver(redelivered, steps)
  const unfinished = Math.max(0, riseOver(delivered, steps) - riseOver(finished, steps))
  return {
    redelivering_seconds: runSteps * stepSeconds,
    redelivered_per_second: perSecond(count, steps),
    requeued_per_second: perSecond(Math.min(count, unfinished), steps),
  }
}

/** Messages go back to the queue at half the rate at which they are finished, or more. */
export const isLooping = ({ requeued_per_second: requeued, finished_per_second: finished }: Activity) =>
  requeued > 0 && requeued >= finished / 2

const minPoisonShare = 0.05

/** A few messages that always fail, among many that don't. They keep the queue from ever being empty. */
export const hasPoisonMessages = (activity: Activity) =>
  Math.min(activity.redelivering_seconds, activity.occupied_seconds) >= minStallSeconds &&
  activity.requeued_per_second >= minPoisonShare * activity.finished_per_second &&
  // If most are redeliveries, a backlog that was returned once is being worked off.
  activity.redelivered_per_second < activity.finished_per_second / 2

const burstMemorySteps = 60 / stepSeconds

/** All of the last minute's publishes came at once, in two samples at most, and have ended. That is no lasting rate. */
const wasSingleBurst = ({ published }: Timeline) => {
  const last = published.length - 1
  const rises = [...published.keys()].slice(-burstMemorySteps).filter((index) => roseAt(published, index))
  return !rises.includes(last) && Math.max(...rises) - Math.min(...rises) <= 1
}

const minuteSteps = 60 / stepSeconds
const risingMinutes = 3

const isFloorRising = ({ depth }: Timeline) => {
  const minutes = Arr.chunksOf(depth.slice(-(risingMinutes + 1) * minuteSteps), minuteSteps)
  const floors = minutes.map((each) => Math.min(...each))
  return (
    floors.length > risingMinutes && floors.slice(1).every((floor, index) => floor > valueAt(floors, index))
  )
}

export const activityOf = (timeline: Timeline): Activity => {
  const { depth, published, delivered, redelivered, finished, fetched, polled } = timeline
  const usualPause = usualPauseOf(timeline, (index) => valueAt(depth, index) > 0)
  // A worker that pauses is measured over two whole periods.
  const rateSteps = Math.max(2, (2 * usualPause) / stepSeconds)
  // As many messages as waited at that step have been finished since.
  const isCleared = (index: number) =>
    valueAt(depth, index) <= valueAt(finished, Infinity) - valueAt(finished, index)
  // A peek fetches too, but finishes nothing.
  const isPoll = (index: number) =>
    roseAt(polled, index) ||
    (roseAt(fetched, index) && (roseAt(finished, index) || roseAt(finished, index + 1)))
  return {
    published_ago: secondsSinceRise(published),
    delivered_ago: secondsSinceRise(delivered),
    finished_ago: secondsSinceRise(finished),
    redelivered_ago: secondsSinceRise(redelivered),
    polled_ago: secondsSince(depth, isPoll),
    occupied_seconds: secondsSince(depth, (index) => valueAt(depth, index) === 0) ?? windowSeconds,
    oldest_age_seconds: secondsSince(depth, isCleared) ?? windowSeconds,
    usual_pause_seconds: usualPause,
    ...(isFloorRising(timeline) && { is_floor_rising: true }),
    published_per_second: wasSingleBurst(timeline) ? 0 : perSecond(riseOver(published, rateSteps), rateSteps),
    finished_per_second: perSecond(riseOver(finished, rateSteps), rateSteps),
    ...redeliveriesOf(timeline),
  }
}

/** How long it took to publish as many messages as the queue holds; null if longer than the window. */
export const secondsToPublishDepth = ({ depth, published }: Timeline): number | null =>
  secondsSince(
    published,
    (index) => valueAt(published, Infinity) - valueAt(published, index) >= valueAt(depth, Infinity),
  )

/** Fewer messages than this may simply be in flight. */
const minStaleCount = 10
const staleSteps = 60 / stepSeconds

/**
 * The sampled depth stands still, though the totals and the current depth both say that the queue has filled. That happens
 * with a raised `collect_statistics_interval`.
 */
export const isDepthStale = ({ depth, published, finished }: Timeline, unsampled: number): boolean => {
  const growth = riseOver(published, staleSteps) - riseOver(finished, staleSteps)
  const standsStill = new Set(depth.slice(-3)).size === 1
  return standsStill && Math.min(unsampled, growth) >= minStaleCount
}
