// The causes that lie with the consumers. A cause has a higher confidence than the symptoms that it brings.
import { quote } from "../../../lib/schema/nearest.ts"
import { listSome } from "../../../toolkit/Diagnosis.ts"
import { describeDuration, youngMs } from "../../../toolkit/Flow.ts"
import { findSlowness } from "../../../toolkit/Partitions.ts"
import { hasPoisonMessages, isLooping, toleratedSeconds } from "../activity/Activity.ts"
import { type Holder, stuckHolders } from "../activity/consumers.ts"
import type { Fact, Facts, Rule } from "./evidence.ts"
import { backlogOf, isFinishing, isPolled, isStream } from "./flow.ts"

/** A backlog that the consumers clear within this time is work in flight. */
export const inFlightSeconds = 10
const minHoard = 20

const namesOf = (holders: ReadonlyArray<Holder>) => listSome(holders.map(({ channel }) => quote(channel)))

/** A loop explains why nothing is finished, and why consumers come and go, so the other rules give way to it. */
export const isInLoop = (facts: Facts): boolean =>
  facts.traffic !== undefined && isLooping(facts.traffic) && !facts.traffic.is_retrying

export const consumersOffline: Rule = (facts) => {
  const { queue, traffic } = facts
  if (queue?.consumers !== 0 || !queue.ready) return undefined
  if (isStream(facts) || queue.is_delay_queue || isPolled(facts) || isInLoop(facts)) return undefined
  // Workers that connect only for a moment are seldom listed.
  const pauseSeconds = Math.max(1, 1.5 * (traffic?.usual_pause_seconds ?? 0))
  if ((traffic?.finished_ago ?? Infinity) < pauseSeconds) return undefined
  const mayBeDelayQueue = queue.limits.dead_letter_exchange !== undefined && traffic?.delivered_ago === null
  const caveat = mayBeDelayQueue
    ? " A delay queue looks the same until its messages' own expiration first passes."
    : ""
  return {
    confidence: traffic ? 0.9 : 0.7,
    cites: traffic ? ["queue", "traffic"] : ["queue"],
    reasoning: `${queue.ready} messages are ready, and the queue has no consumer${traffic ? " and no poller" : ""}.${caveat}`,
  }
}

export const requeueLoop: Rule = ({ queue, traffic }) => {
  if (!traffic || traffic.is_retrying || !(isLooping(traffic) || hasPoisonMessages(traffic))) return undefined
  const rates = `${traffic.requeued_per_second} messages/s are delivered again, and ${traffic.finished_per_second}/s are finished.`
  if (!isLooping(traffic))
    return {
      confidence: 0.6,
      cites: ["traffic"],
      reasoning: `${rates} Either a few messages always fail, or many fail once.`,
    }
  const crashes = queue?.consumers === 0 ? " No consumer is connected now, so they may be crashing." : ""
  return { confidence: 0.89, cites: ["queue", "traffic"], reasoning: rates + crashes }
}

/** For how long messages have waited with none finished, and none sent to a consumer that could take no more. */
export const stalledSeconds = ({ traffic, consumers }: Facts): number =>
  traffic === undefined
    ? 0
    : Math.min(
        traffic.occupied_seconds,
        traffic.finished_ago ?? Infinity,
        consumers?.unlimited ? Infinity : (traffic.delivered_ago ?? Infinity),
      )

const afterTimeout = ({ timeout_ms }: Fact<"consumers">) =>
  timeout_ms ? ` RabbitMQ closes such a channel after ${describeDuration(timeout_ms)}.` : ""

const allStuck: Rule = (facts) => {
  const { queue, traffic, consumers } = facts
  if (!queue || !traffic || !consumers?.active || !backlogOf(facts) || isInLoop(facts)) return undefined
  const { ready, unacknowledged } = queue
  const takesNoMore =
    Boolean(ready) || (consumers.unlimited === 0 && (unacknowledged ?? 0) >= consumers.prefetch_total)
  const holdsMany = (unacknowledged ?? 0) >= minHoard
  const seconds = stalledSeconds(facts)
  const tolerated = toleratedSeconds(traffic.usual_pause_seconds)
  if (seconds < (takesNoMore || holdsMany ? tolerated : Math.max(tolerated, youngMs / 1000))) return undefined
  const holding = consumers.holders.filter((each) => each.unacknowledged !== 0)
  return {
    confidence: ready ? 0.86 : 0.75,
    cites: ["queue", "traffic", "consumers"],
    reasoning:
      `${unacknowledged} messages are unacknowledged${takesNoMore ? ", which is all that the consumers take," : ""} and ${ready} are ready. ` +
      `None was finished for ${describeDuration(1000 * seconds)}${holding.length > 0 ? `, by ${namesOf(holding)}` : ""}. ` +
      `A handler that takes that long looks the same.${afterTimeout(consumers)}`,
  }
}

const someStuck: Rule = (facts) => {
  const { consumers, traffic } = facts
  if (!consumers || !traffic || !(isStream(facts) || isFinishing(facts))) return undefined
  const stuck = stuckHolders(consumers, traffic)
  const [worst] = stuck
  if (worst === undefined) return undefined
  return {
    confidence: 0.84,
    cites: ["consumers", "traffic"],
    reasoning: `The consumer on ${namesOf(stuck)} holds ${worst.unacknowledged} messages, and has finished none for ${describeDuration(1000 * worst.quiet_seconds)}.${afterTimeout(consumers)}`,
  }
}

const stuckOnSharedChannel: Rule = (facts) => {
  const { consumers } = facts
  const held = consumers?.always_held
  if (!consumers || !held?.is_pinned || !isFinishing(facts) || isInLoop(facts)) return undefined
  return {
    confidence: 0.7,
    cites: ["consumers", "traffic"],
    reasoning:
      `For ${describeDuration(1000 * held.seconds)}, the queue has kept coming back to ${held.count} unacknowledged messages and never fewer, while others were finished. ` +
      `That fills the prefetch of ${held.prefetch} of a consumer on ${quote(held.channel)}, which shares that channel. ` +
      `A steady load with exactly that many in flight looks the same.${afterTimeout(consumers)}`,
  }
}

/** A consumer that is stuck long before its prefetch is full takes its share of each new message, and keeps it. */
const pilingUpOnSharedChannel: Rule = (facts) => {
  const { queue, consumers, traffic } = facts
  const pile = consumers?.piled_up
  if (!pile || !traffic || queue?.ready !== 0 || !isFinishing(facts) || isInLoop(facts)) return undefined
  const isInFlight = pile.count < Math.max(minHoard, inFlightSeconds * traffic.finished_per_second)
  if (isInFlight || traffic.oldest_age_seconds < inFlightSeconds) return undefined
  return {
    confidence: 0.82,
    cites: ["queue", "consumers"],
    reasoning: `At least ${pile.count} of the ${queue.unacknowledged} unacknowledged messages are on ${quote(pile.channel)}, while the other channels keep up. A consumer there is stuck, or far slower than the rest.`,
  }
}

export const singleActiveConsumerStuck: Rule = (facts) => {
  const waiting = facts.consumers?.waiting
  const stuck = waiting ? allStuck(facts) : undefined
  if (!stuck) return undefined
  const reasoning = `Only one consumer is active, and ${waiting} wait for it to leave. ${stuck.reasoning}`
  return { ...stuck, confidence: 0.88, reasoning }
}

export const consumersStuck: Rule = (facts) =>
  singleActiveConsumerStuck(facts)
    ? undefined
    : (allStuck(facts) ?? someStuck(facts) ?? stuckOnSharedChannel(facts) ?? pilingUpOnSharedChannel(facts))

/** The backlog that lies with consumers that have no prefetch limit; undefined if it is only work in flight. */
const hoardOf = (facts: Facts) => {
  const { queue, traffic, consumers } = facts
  if (!queue || !traffic || !consumers?.unlimited || isInLoop(facts)) return undefined
  const held = (queue.unacknowledged ?? 0) - consumers.prefetch_total
  const isInFlight =
    held < inFlightSeconds * traffic.finished_per_second || traffic.oldest_age_seconds < inFlightSeconds
  // A consumer that leaves messages in the queue has a limit after all, such as its channel's global prefetch.
  const leavesSome = (queue.ready ?? 0) > held / 10
  if (held < minHoard || isInFlight || leavesSome) return undefined
  const [most, ...others] = consumers.holders
  const isEven =
    others.length > 0 && others.every((each) => (each.unacknowledged ?? 0) >= (most?.unacknowledged ?? 0) / 4)
  return { held, hoarder: isEven ? undefined : most, starvesOthers: consumers.active > 1 && !isEven }
}

export const consumerHoarding: Rule = (facts) => {
  const hoard = hoardOf(facts)
  if (!hoard) return undefined
  const { held, hoarder, starvesOthers } = hoard
  const isMainCause = starvesOthers || !isFinishing(facts)
  // Alone or evenly shared, a backlog is no worse for lying with consumers that work through it in time.
  if (!isMainCause && !slowConsumers(facts)) return undefined
  const unnamed = starvesOthers ? "A consumer has" : "The consumers have"
  const subject = hoarder ? `The consumer on ${quote(hoarder.channel)} has` : unnamed
  return {
    confidence: isMainCause ? 0.87 : 0.55,
    cites: ["queue", "consumers"],
    reasoning: `${subject} no prefetch limit. At least ${held} messages wait there${starvesOthers ? ", where the other consumers can't get them" : ""}, and ${facts.traffic?.finished_per_second}/s are finished.`,
  }
}

export const slowConsumers: Rule = (facts) => {
  const { queue, traffic } = facts
  const backlog = backlogOf(facts)
  if (!traffic?.finished_per_second || !backlog || !isFinishing(facts)) return undefined
  if (isInLoop(facts) || hoardOf(facts)?.starvesOthers) return undefined
  const rates = { produced: traffic.published_per_second, consumed: traffic.finished_per_second }
  const usualSeconds = Math.max(
    inFlightSeconds,
    1.5 * traffic.usual_pause_seconds,
    isPolled(facts) && traffic.finished_ago ? youngMs / 1000 : 0,
  )
  // Arrivals at twice the pace leave a backlog within seconds, which is too soon for its age to tell.
  const isOutpaced =
    rates.produced >= 2 * rates.consumed && traffic.finished_ago === 0 && traffic.usual_pause_seconds === 0
  const isLate =
    traffic.oldest_age_seconds > usualSeconds || (isOutpaced && traffic.oldest_age_seconds >= inFlightSeconds)
  if (!isLate || backlog <= inFlightSeconds * rates.consumed) return undefined
  const flowing = [{ client: null, waiting: backlog, consumed: rates.consumed }]
  const slowness = findSlowness({ stuck: [], flowing }, backlog, rates)
  const caveat =
    queue?.ready === 0
      ? " All of it lies with the consumers, so a handler that forgets to acknowledge some messages looks the same."
      : ""
  return slowness && { ...slowness, reasoning: slowness.reasoning + caveat, cites: ["queue", "traffic"] }
}
