// How long a diagnosis watches. RabbitMQ's statistics trail by up to 10 seconds, so no first look is trusted.
import { minStallSeconds } from "../activity/Activity.ts"
import { hasFullPrefetch } from "../activity/consumers.ts"
import {
  consumerHoarding,
  consumersOffline,
  inFlightSeconds,
  isInLoop,
  slowConsumers,
  stalledSeconds,
} from "./consumerRules.ts"
import type { Facts } from "./evidence.ts"
import { backlogOf, hasUnexplainedPublishes, isStream } from "./flow.ts"

export const watchSeconds = {
  /** The samples then cover the moment of the call. */
  min: 12,
  /** The rates then leave out whatever came before the call. */
  forRates: 17,
  max: 32,
}

/** Somebody has finished nothing lately, but not yet for long enough to be called stuck. */
const mayBeStalling = (facts: Facts) =>
  (Boolean(backlogOf(facts)) &&
    facts.traffic?.finished_ago !== 0 &&
    stalledSeconds(facts) < minStallSeconds) ||
  (facts.consumers?.holders ?? []).some(
    (each) => hasFullPrefetch(each) && each.quiet_seconds > 0 && each.quiet_seconds < minStallSeconds,
  )

/** The queue has only lately stopped being empty, so a floor under its depth can't show yet. */
const mayHaveFloor = ({ queue, traffic, consumers }: Facts) =>
  (consumers?.active ?? 0) > 1 &&
  queue?.ready === 0 &&
  Boolean(queue.unacknowledged) &&
  (traffic?.occupied_seconds ?? Infinity) <= minStallSeconds

/** The backlog grows, but its oldest message is still too young to call the consumers slow. */
const mayBeFallingBehind = (facts: Facts) => {
  const { published_per_second: published = 0, finished_per_second: finished = 0 } = facts.traffic ?? {}
  const isGrowing = finished > 0 && published > 1.1 * finished && (backlogOf(facts) ?? 0) > published
  return isGrowing && !slowConsumers(facts) && !consumerHoarding(facts)
}

/** A busy broker's samples trail further, and may show a backlog for too short a time to judge it. */
const isBarelySampled = (facts: Facts) =>
  facts.traffic !== undefined &&
  facts.traffic.occupied_seconds < minStallSeconds &&
  (backlogOf(facts) ?? 0) > inFlightSeconds * facts.traffic.finished_per_second

/** A consumer that was just sent messages, and left without finishing any, may be crashing on them. */
const mayBeCrashing = ({ traffic }: Facts) =>
  (traffic?.delivered_ago ?? Infinity) < Math.min(minStallSeconds, traffic?.finished_ago ?? Infinity)

/** How long the watch must last, by its latest look. */
export const neededSeconds = (facts: Facts): number => {
  const { queue, traffic } = facts
  if (queue?.outage !== undefined) return 0
  const lacksCounts = queue?.consumers === null || queue?.is_stale
  if (lacksCounts || (hasUnexplainedPublishes(facts) && !traffic?.discarded)) return watchSeconds.max
  if (queue?.is_delay_queue || (backlogOf(facts) === 0 && !traffic?.may_discard)) return watchSeconds.min
  if (isStream(facts) && queue?.consumers === 0) return watchSeconds.min
  if (consumersOffline(facts)) return mayBeCrashing(facts) ? watchSeconds.max : watchSeconds.min
  if (isInLoop(facts)) return watchSeconds.forRates
  const isInDoubt =
    isBarelySampled(facts) || mayBeStalling(facts) || mayHaveFloor(facts) || mayBeFallingBehind(facts)
  return isInDoubt ? watchSeconds.max : watchSeconds.forRates
}
