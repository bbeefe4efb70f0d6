// What the evidence says about movement, and what it proves about a queue in which no cause is found.
import { quote } from "../../../lib/schema/nearest.ts"
import { catchUpSeconds, describeDuration, type Flow, type Metrics, youngMs } from "../../../toolkit/Flow.ts"
import { toleratedSeconds } from "../activity/Activity.ts"
import { type Holder, hasFullPrefetch } from "../activity/consumers.ts"
import { castsDoubt } from "../activity/sharedChannels.ts"
import { windowSeconds } from "../activity/Timeline.ts"
import type { Facts } from "./evidence.ts"

export const isStream = ({ queue }: Facts): boolean => queue?.type === "stream"

/** Null for a stream, whose length is not a backlog. */
export const backlogOf = (facts: Facts): number | null => {
  const { ready = null, unacknowledged = null } = facts.queue ?? {}
  return isStream(facts) || ready === null || unacknowledged === null ? null : ready + unacknowledged
}

/** A worker that polls may be on a timer. */
export const isPolled = ({ traffic }: Facts): boolean =>
  traffic !== undefined &&
  (traffic.polled_ago ?? Infinity) < Math.max(youngMs / 1000, toleratedSeconds(traffic.usual_pause_seconds))

export const isFinishing = (facts: Facts): boolean =>
  facts.traffic !== undefined &&
  ((facts.traffic.finished_ago ?? Infinity) < toleratedSeconds(facts.traffic.usual_pause_seconds) ||
    (isPolled(facts) && facts.queue?.consumers === 0))

/** A stream's reader with prefetch to spare has been sent everything. */
const streamDoubt = ({ queue, consumers }: Facts) => {
  if (queue?.consumers === 0) return undefined
  const isCaughtUp = (holder: Holder) => holder.unacknowledged !== null && !hasFullPrefetch(holder)
  return queue?.consumers && consumers?.holders.length && consumers.holders.every(isCaughtUp)
    ? undefined
    : "RabbitMQ doesn't say how far a stream's readers are behind"
}

/** While messages are being finished, a depth that trails explains a small difference. */
export const hasUnexplainedPublishes = ({ queue, traffic }: Facts): boolean =>
  traffic?.may_discard === true && traffic.finished_per_second === 0 && !queue?.is_delay_queue

const queueDoubt = (facts: Facts) => {
  if (facts.queue?.is_delay_unproven)
    return "nobody consumes from the queue, and its expired messages are not seen to reach a queue that anybody consumes from"
  const held = facts.consumers?.always_held
  if (held && castsDoubt(held))
    return `at least ${held.count} messages have been unacknowledged throughout ${describeDuration(1000 * held.seconds)}, and RabbitMQ can't tell whether one of the consumers that share the channel ${quote(held.channel)} sits on them`
  if (facts.queue?.ready === 0 && facts.traffic?.is_floor_rising)
    return "more messages stay unacknowledged with each minute, so a handler may forget to acknowledge some"
  if (facts.queue?.is_stale)
    return "the queue holds more than its counts show, so they are out of date (is collect_statistics_interval raised?)"
  if (hasUnexplainedPublishes(facts))
    return "messages were published that are neither in the queue nor finished"
  return facts.queue?.is_full ? "the queue is at its length limit, so it may be discarding" : undefined
}

export const flowOf = (facts: Facts): Flow => {
  const { queue, traffic } = facts
  if (isStream(facts))
    return { backlog: 0, oldestAgeMs: null, isFinishing: null, possibleLoss: streamDoubt(facts) }
  return {
    backlog: backlogOf(facts),
    oldestAgeMs: queue?.oldest_age_ms ?? null,
    isFinishing: traffic ? isFinishing(facts) : null,
    finishedAgoMs: typeof traffic?.finished_ago === "number" ? 1000 * traffic.finished_ago : undefined,
    isUsual: queue?.is_delay_queue === true,
    possibleLoss: queueDoubt(facts),
  }
}

/** The lag history sees further back than RabbitMQ's samples do. */
const oldestAgeMsOf = ({ queue, history }: Facts, now: number) => {
  const ageMs = queue?.oldest_age_ms ?? null
  if (ageMs === null || ageMs < 1000 * windowSeconds || history?.oldest_at === undefined) return ageMs
  return Math.max(ageMs, now - Date.parse(history.oldest_at))
}

export const metricsOf = (facts: Facts, now: number): Metrics => {
  const { traffic } = facts
  const backlog = backlogOf(facts)
  const ageMs = backlog === null ? null : oldestAgeMsOf(facts, now)
  return {
    total_lag: backlog,
    max_queue_lag: backlog,
    oldest_message_age_seconds: ageMs === null ? null : Math.round(ageMs / 1000),
    production_per_second: traffic?.published_per_second ?? null,
    consumption_per_second: traffic?.finished_per_second ?? null,
    catch_up_seconds:
      backlog === null
        ? null
        : catchUpSeconds(
            backlog,
            traffic?.published_per_second ?? Infinity,
            traffic?.finished_per_second ?? 0,
          ),
  }
}
