// One look at a queue, which the diagnosis and the lag source share.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { youngMs } from "../../../toolkit/Flow.ts"
import { LagSources } from "../../../toolkit/Lag.ts"
import type { QueueAddress } from "../fields.ts"
import { type Limits, limitsOf } from "../limits.ts"
import { readQueue } from "../management/lookup.ts"
import type { Queue } from "../management/shapes.ts"
import type { RabbitMq } from "../RabbitMq.ts"
import {
  type Activity,
  activityOf,
  isDepthStale,
  isLooping,
  minStallSeconds,
  secondsToPublishDepth,
} from "./Activity.ts"
import { findDeadLetterRoute, reachesConsumers } from "./deadLetters.ts"
import {
  discardedCount,
  type Discards,
  expiredOf,
  likelyPastLimit,
  missingOf,
  rejectedOf,
  unsampledCount,
} from "./discards.ts"
import {
  countsAllConsumers,
  isFull,
  refusesWhenFull,
  totalPrefetchOf,
  wasNeverConsumed,
} from "./queueState.ts"
import { riseOver, samplesQuery, type Timeline, timelineOf, windowSeconds } from "./Timeline.ts"

const countOf = (discards: Discards | undefined) => (discards ? discardedCount(discards) : 0)

const uncounted = { missing: undefined, rejected: undefined }

/** Whatever the samples suggest is checked against the queue's current depth, since they may be late. */
const findDiscards = Effect.fnUntraced(function* (rabbit: RabbitMq, queue: Queue, timeline: Timeline) {
  if (queue.type === "stream" || !countsAllConsumers(queue)) return { ...uncounted, isStale: false }
  const prefetch = totalPrefetchOf(queue)
  const countWith = (currentDepth: number) => ({
    missing: missingOf(timeline, currentDepth),
    rejected: prefetch === undefined ? undefined : rejectedOf(timeline, prefetch, currentDepth),
    isStale: false,
  })
  const sampled = countWith(0)
  if (!sampled.missing.isSuspected && countOf(sampled.rejected) === 0) return sampled
  const address = { vhost: queue.vhost, queue: queue.name }
  const { messages = 0 } = yield* readQueue(rabbit, address, {
    disable_stats: true,
    enable_queue_totals: true,
  })
  const isStale = isDepthStale(timeline, unsampledCount(timeline, messages))
  return isStale ? { ...uncounted, isStale } : countWith(messages)
})

/** The publisher's timestamp tells more than the timeline only where that can't see far enough back. */
const ageMsByFinishes = ({ head_message_timestamp: seconds }: Queue, activity: Activity, now: number) => {
  const estimateMs = 1000 * activity.oldest_age_seconds
  const isUsable =
    seconds && (activity.finished_ago === null || activity.oldest_age_seconds === windowSeconds)
  return isUsable ? Math.max(estimateMs, now - 1000 * seconds) : estimateMs
}

/** A queue that discards its oldest messages holds only the latest, unless a consumer sits on older ones. */
const holdsOnlyLatest = (queue: Queue, limits: Limits, missingCount: number) =>
  missingCount > 0 && !queue.messages_unacknowledged && !refusesWhenFull(limits)

const maxOwnDelaySeconds = 3600

/** A few expiries beside a large backlog are a work queue's losses, and don't make it a delay queue. */
const drainsByExpiry = ({ messages = 0 }: Queue, expiredCount: number) =>
  expiredCount > 0 && (expiredCount / windowSeconds) * maxOwnDelaySeconds >= messages

/** A delay queue that somebody once read from is not taken for a work queue for ever. */
const workQueueMemoryMs = 7 * 24 * 3_600_000

/** RabbitMQ forgets a queue's consumers when it restarts, but the lag history doesn't. */
const isWorkQueue = Effect.fnUntraced(function* (rabbit: RabbitMq, queue: Queue, now: number) {
  if (!wasNeverConsumed(queue)) return true
  const consumer = { cluster: rabbit.name, source: queue.name, name: queue.vhost }
  const attendedAt = yield* (yield* LagSources).lastAttendedAt("rabbitmq", consumer)
  return attendedAt !== undefined && now - attendedAt < workQueueMemoryMs
})

/** However often they were rejected first. Messages that come as dead letters count as no publish. */
const finishesMost = ({ published, finished }: Timeline, rejectedCount: number) => {
  const [publishedCount, finishedCount] = [riseOver(published, Infinity), riseOver(finished, Infinity)]
  return finishedCount > rejectedCount || (publishedCount > 0 && 2 * finishedCount > publishedCount)
}

export const observeQueue = Effect.fnUntraced(function* (rabbit: RabbitMq, address: QueueAddress) {
  const queue = yield* readQueue(rabbit, address, samplesQuery)
  const now = yield* Clock.currentTimeMillis
  const timeline = timelineOf(queue.message_stats, queue.messages_details)
  const limits = limitsOf(queue)
  const activity = activityOf(timeline)
  const { missing, rejected, isStale } = yield* findDiscards(rabbit, queue, timeline)

  // Messages wait in a delay queue to expire, by its TTL or their own, and then move on.
  const expires = limits.message_ttl_ms !== undefined || drainsByExpiry(queue, countOf(missing))
  const isFed = (activity.published_ago ?? Infinity) < youngMs / 1000
  const mayExpireByDesign =
    (expires || (countOf(missing) > 0 && isFed)) &&
    !isFull(queue, limits) &&
    !(yield* isWorkQueue(rabbit, queue, now))
  const mayBeDelayQueue = expires && mayExpireByDesign
  const pastLimit =
    missing && limits.delivery_limit ? likelyPastLimit(timeline, limits.delivery_limit) : undefined
  const ttlMs = limits.message_ttl_ms ?? Infinity
  const expiredCount =
    missing && queue.consumers === 0 && !queue.messages_unacknowledged ? expiredOf(timeline, ttlMs) : 0
  const hasDiscards = countOf(missing) + countOf(rejected) + countOf(pastLimit) + expiredCount > 0
  const route =
    mayBeDelayQueue || hasDiscards || isLooping(activity)
      ? yield* findDeadLetterRoute(rabbit, queue)
      : undefined
  const keepsDiscards = route !== undefined
  const isInUse = Boolean(queue.messages) || activity.published_ago !== null
  const isDelayUnproven =
    mayBeDelayQueue &&
    keepsDiscards &&
    isInUse &&
    !(yield* reachesConsumers(rabbit, queue.vhost, route, countOf(missing) + expiredCount > 0))
  // Rejecting some messages into a dead-letter queue is how retries work.
  const isRetrying = keepsDiscards && finishesMost(timeline, countOf(rejected))

  const ageLimitMs = Math.min(
    queue.messages_unacknowledged ? Infinity : ttlMs,
    holdsOnlyLatest(queue, limits, countOf(missing))
      ? 1000 * (secondsToPublishDepth(timeline) ?? Infinity)
      : Infinity,
  )
  return {
    queue,
    timeline,
    limits,
    activity,
    missing,
    rejected: isRetrying ? undefined : rejected,
    // Retries on their way round look unfinished too, and come and go with the traffic.
    pastLimit: isRetrying && activity.redelivering_seconds > 0 ? undefined : pastLimit,
    expiredCount,
    keepsDiscards,
    /** A requeued message would stay in the queue, where one that is retried leaves it for a while. */
    redeliversRetries: isRetrying && activity.occupied_seconds < minStallSeconds,
    isStale,
    isDelayQueue: mayBeDelayQueue && keepsDiscards,
    isDelayUnproven,
    /** Also true of a delay queue's first expiries, which are too few to show what it is. */
    expiresByDesign: mayExpireByDesign && keepsDiscards,
    oldestAgeMs: queue.messages === 0 ? 0 : Math.min(ageLimitMs, ageMsByFinishes(queue, activity, now)),
  }
})

export type Observed = Effect.Success<ReturnType<typeof observeQueue>>

/** The ways of counting overlap, so this takes the highest count and the latest time. Undefined if none is proved gone. */
export const discardsOf = ({ missing, rejected, pastLimit, expiredCount }: Observed) => {
  const count = Math.max(countOf(missing), countOf(rejected), expiredCount)
  if (count === 0) return undefined
  const times = [missing, rejected, pastLimit]
    .filter((each) => countOf(each) > 0)
    .map((each) => each?.secondsAgo ?? 0)
  return { count, secondsAgo: expiredCount > 0 ? 0 : Math.min(...times) }
}
