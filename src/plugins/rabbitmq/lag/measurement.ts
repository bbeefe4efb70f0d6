// A queue's figures in the lag model.
import { youngMs } from "../../../toolkit/Flow.ts"
import type { Measurement } from "../../../toolkit/Lag.ts"
import { hasPoisonMessages, isLooping, toleratedSeconds } from "../activity/Activity.ts"
import { discardedCount, type Discards } from "../activity/discards.ts"
import { discardsOf, type Observed } from "../activity/observe.ts"
import { countsAllConsumers } from "../activity/queueState.ts"
import { windowSeconds } from "../activity/Timeline.ts"
import type { Queue } from "../management/shapes.ts"
import { addSighting, type Arrivals, oldestAgeMsOf } from "./arrivals.ts"

/** What is remembered of one way of counting between measurements, so that each discard is counted once. */
interface Counted {
  readonly lost: number
  /** The discards' total when they were last counted. */
  readonly total: number
  readonly countedAt: number
}

export interface Tally {
  readonly missing: Counted | undefined
  readonly rejected: Counted | undefined
  readonly pastLimit: Counted | undefined
  readonly arrivals: Arrivals
}

/** The ways overlap. */
const lostOf = (tally: Tally | undefined) =>
  Math.max(tally?.missing?.lost ?? 0, tally?.rejected?.lost ?? 0, tally?.pastLimit?.lost ?? 0)

/** Undefined while the queue has no statistics. */
export const totalsOf = ({ messages, message_stats: stats }: Queue) => {
  if (messages === undefined) return undefined
  const finished = (stats?.ack ?? 0) + (stats?.deliver_no_ack ?? 0) + (stats?.get_no_ack ?? 0)
  return { finished, unaccounted: (stats?.publish ?? 0) - finished - messages }
}

/** An empty queue whose totals add up needs no request of its own. */
export const restingMeasurement = (queue: Queue, tally: Tally | undefined): Measurement | undefined => {
  const totals = totalsOf(queue)
  if (totals === undefined || queue.messages !== 0 || totals.unaccounted > (tally?.missing?.total ?? 0))
    return undefined
  return {
    backlog: 0,
    oldestAgeMs: 0,
    progress: totals.finished,
    lost: lostOf(tally),
    inFlight: 0,
    clients: queue.consumers || undefined,
  }
}

const countOn = (before: Counted | undefined, discards: Discards | undefined, now: number) => {
  if (discards === undefined) return before
  const isInWindow = before !== undefined && now - before.countedAt < 1000 * windowSeconds
  const more = Math.max(
    0,
    discards.total - Math.max(discards.baseline, isInWindow ? before.total : -Infinity),
  )
  if (isInWindow && more === 0) return before
  return { lost: (before?.lost ?? 0) + more, total: discards.total, countedAt: now }
}

/** The publish total misses dead letters and other protocols, which the other totals then make up for. */
const trackArrivals = ({ queue, oldestAgeMs: ageMs }: Observed, before: Tally | undefined, now: number) => {
  const backlog = queue.messages ?? 0
  const arrived = Math.max(queue.message_stats?.publish ?? 0, (totalsOf(queue)?.finished ?? 0) + backlog)
  return addSighting(before?.arrivals ?? [], { now, arrived, backlog, ageMs })
}

const inMs = (seconds: number | null | undefined) =>
  typeof seconds === "number" ? 1000 * seconds : undefined

const secondsSinceLoss = (observed: Observed) =>
  discardsOf(observed)?.secondsAgo ??
  (observed.pastLimit && discardedCount(observed.pastLimit) > 0 ? observed.pastLimit.secondsAgo : null)

/** `hasRates` is false if the broker keeps no totals. */
export const measurementOf = (
  observed: Observed & { readonly isChannelInDoubt?: boolean },
  before: Tally | undefined,
  now: number,
  hasRates: boolean,
) => {
  const { queue, activity, limits, isDelayQueue, expiresByDesign } = observed
  const tally: Tally = {
    missing: countOn(before?.missing, expiresByDesign ? undefined : observed.missing, now),
    rejected: countOn(before?.rejected, observed.rejected, now),
    pastLimit: countOn(before?.pastLimit, observed.pastLimit, now),
    arrivals: trackArrivals(observed, before, now),
  }
  const isBeyondSamples = observed.oldestAgeMs >= 1000 * windowSeconds && countsAllConsumers(queue)
  const ageMs = isBeyondSamples ? oldestAgeMsOf(tally.arrivals, now) : observed.oldestAgeMs
  // Messages that expire on purpose are a delay queue's progress, and its depth alone shows that.
  const showsProgress = hasRates && countsAllConsumers(queue) && !isDelayQueue
  // A message that goes round and round stays, while later ones are finished.
  const loopSeconds =
    isLooping(activity) || hasPoisonMessages(activity)
      ? Math.min(activity.redelivering_seconds, activity.occupied_seconds)
      : 0
  const mayHideHeldMessages =
    observed.isChannelInDoubt || (activity.is_floor_rising === true && queue.messages_ready === 0)
  const isPolled = activity.polled_ago !== null
  const graceMs = 1000 * toleratedSeconds(activity.usual_pause_seconds)
  const measurement: Measurement = {
    backlog: queue.messages ?? 0,
    oldestAgeMs: hasRates || queue.messages === 0 ? Math.max(ageMs, 1000 * loopSeconds) : null,
    progress: showsProgress ? (totalsOf(queue)?.finished ?? null) : null,
    lost: hasRates ? lostOf(tally) : null,
    isUnproven: observed.isStale || observed.isDelayUnproven || mayHideHeldMessages || !hasRates,
    clients: isPolled && queue.consumers === 0 ? undefined : queue.consumers,
    inFlight: queue.messages_unacknowledged,
    finishedAgoMs: inMs(activity.finished_ago),
    arrivedAgoMs: inMs(activity.published_ago),
    lostAgoMs: expiresByDesign ? undefined : inMs(secondsSinceLoss(observed)),
    graceMs: isPolled ? Math.max(graceMs, youngMs) : graceMs,
    // The totals miss the expiries, so the oldest message is only known to be within its TTL.
    ...(isDelayQueue && {
      clients: undefined,
      mayWait: true,
      oldestAgeMs: 0,
      graceMs: Math.max(youngMs, limits.message_ttl_ms ?? 0),
    }),
  }
  return { measurement, tally }
}
