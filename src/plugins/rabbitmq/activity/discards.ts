// RabbitMQ counts no discards for a queue, so they are worked out from its totals, in two ways:
//
//   missing  = published - finished - depth
//   rejected = first deliveries - finished - what may still be finished
//
// The totals and the depth are sampled at different moments, so each way gives only bounds. The bounds are chosen so
// that a message that was finished is never counted.
import {
  riseOver,
  roseAt,
  type Series,
  secondsSince,
  secondsSinceRise,
  stepSeconds,
  type Timeline,
  valueAt,
} from "./Timeline.ts"

/** A depth may be older than the totals beside it by one step, and the samples by another. */
const slackSteps = 2

/** With `collect_statistics_interval` at a minute, one depth in so many steps is still fresh. */
const freshDepthSteps = 14

/** Bounds on a count that runs since the node started. */
export interface Discards {
  /** It was at most this when the window began. */
  readonly baseline: number
  /** It is at least this now. */
  readonly total: number
  /** When it last rose. */
  readonly secondsAgo: number | null
}

/** At least this many went within the window. */
export const discardedCount = ({ total, baseline }: Discards): number => Math.max(0, total - baseline)

const secondsSincePeak = (lowerBounds: Series, baseline: number) => {
  const peak = Math.max(...lowerBounds)
  const peakIndex = peak > baseline ? lowerBounds.indexOf(peak) : -1
  return secondsSince(lowerBounds, (index) => index === peakIndex)
}

/** The depth may also be newer than the totals, and already lack messages whose acknowledgements they don't show. */
const deepestNear = ({ depth }: Timeline, index: number) =>
  Math.max(0, ...depth.slice(Math.max(0, index - slackSteps), index + 1))

/** How many more messages the queue holds now than its last sample says. */
export const unsampledCount = ({ depth }: Timeline, currentDepth: number): number =>
  Math.max(0, currentDepth - valueAt(depth, Infinity))

/**
 * Messages that were published, and are neither finished nor still there. This sees every kind of discard, but not
 * fewer than about 20 seconds of traffic. Arrivals that no total counts, such as dead letters, only lower it.
 */
export const missingOf = (timeline: Timeline, currentDepth = 0) => {
  const { published, finished, depth } = timeline
  const atLeast = (index: number) =>
    valueAt(published, index - slackSteps) - valueAt(finished, index) - deepestNear(timeline, index)
  const atMost = (index: number) =>
    valueAt(published, index) - valueAt(finished, index - slackSteps) - valueAt(depth, index)
  // A queue that was unused at first has a baseline that needs no slack.
  const wasUnused = valueAt(published, 0) + valueAt(finished, 0) + valueAt(depth, 0) === 0
  const firstSteps = Array.from({ length: freshDepthSteps }, (_, step) => atMost(slackSteps + step))
  const baseline = wasUnused ? 0 : Math.max(...firstSteps)
  const last = depth.length - 1
  const unsampled = unsampledCount(timeline, currentDepth)
  return {
    baseline,
    total: atLeast(last) - unsampled,
    secondsAgo: secondsSincePeak(
      depth.map((_, index) => atLeast(index)),
      baseline,
    ),
    /** True if the latest publishes are missing too, though the depth may only be late in showing them. */
    isSuspected:
      valueAt(published, last) - valueAt(finished, last) - valueAt(depth, last) - unsampled > baseline,
  }
}

/** Messages that had been delivered by then, and not finished. */
const unfinishedAt = ({ delivered, redelivered, finished }: Timeline, index: number) =>
  valueAt(delivered, index) - valueAt(redelivered, index) - valueAt(finished, index)

/**
 * Messages that were delivered, and will never be finished. A channel reports its deliveries and acknowledgements
 * together, so this sees a small share of busy traffic. `prefetch` is the most that the consumers can hold.
 */
export const rejectedOf = (timeline: Timeline, prefetch: number, currentDepth = 0): Discards => {
  const unfinished = (index: number) => unfinishedAt(timeline, index)
  // The depth covers what was requeued, and what a consumer held that has since left.
  const mayBeFinished = (index: number) => prefetch + Math.max(currentDepth, deepestNear(timeline, index))
  const lowerBounds = timeline.depth.map(
    (_, index) => Math.min(unfinished(index), unfinished(index - 1)) - mayBeFinished(index),
  )
  const baseline = unfinished(0)
  return {
    baseline,
    total: lowerBounds.at(-1) ?? 0,
    secondsAgo: secondsSincePeak(lowerBounds, baseline),
  }
}

/** With fewer, messages that were merely in flight would too often pass for one that is gone. */
const minEmptySteps = 4

/** How many stayed unfinished since the last redelivery, if the queue was often empty in that time. */
const unfinishedWhileEmpty = (timeline: Timeline) => {
  const { depth, redelivered } = timeline
  const lastRedelivery = redelivered.findLastIndex((_, index) => roseAt(redelivered, index))
  const stepsSince = [...depth.keys()].slice(lastRedelivery + 1)
  if (stepsSince.filter((index) => depth[index] === 0).length < minEmptySteps) return 0
  return Math.min(...stepsSince.map((index) => unfinishedAt(timeline, index)))
}

/** With fewer, the chance ups and downs of the work in flight would too often pass for a loss. */
const minBusySteps = 6

/** How many more stayed unfinished lately than the queue ever held in that time. */
const unfinishedBeyondDepth = (timeline: Timeline) => {
  const { depth } = timeline
  const lately = [...depth.keys()].slice(-minBusySteps).map((index) => unfinishedAt(timeline, index))
  return Math.min(...lately) - Math.max(...depth.slice(-minBusySteps - slackSteps))
}

/**
 * A few poison messages are fewer than a prefetch, so no bound proves them gone. But that is likely if there were enough
 * redeliveries to reach the limit, and they have stayed unfinished though the queue doesn't hold them.
 */
export const likelyPastLimit = (timeline: Timeline, deliveryLimit: number): Discards => {
  const baseline = unfinishedAt(timeline, 0)
  const unfinished = Math.max(unfinishedWhileEmpty(timeline), unfinishedBeyondDepth(timeline))
  const possible = Math.floor(riseOver(timeline.redelivered, Infinity) / deliveryLimit)
  return {
    baseline,
    total: Math.min(baseline + possible, unfinished),
    secondsAgo: secondsSinceRise(timeline.redelivered),
  }
}

/** For a queue without consumers: what it held longer ago than its TTL has expired, unless it was finished since. */
export const expiredOf = ({ depth, finished }: Timeline, ttlMs: number): number => {
  const steps = Math.ceil(ttlMs / 1000 / stepSeconds) + 2 * slackSteps
  return Math.max(0, (depth.at(-1 - steps) ?? 0) - riseOver(finished, steps + slackSteps))
}
