// Pure functions of the evidence. A cause gets a higher confidence than its symptoms, so that it ranks first.
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import { causes } from "./causes.ts"
import { evidenceKinds, type Facts } from "./evidence.ts"

type Rule = Diagnosis.Rule<Facts & { readonly consumer: NonNullable<Facts["consumer"]> }>

export const lagThreshold = 1000

const paused: Rule = ({ consumer }) =>
  consumer.paused && {
    confidence: 0.98,
    cites: ["consumer"],
    reasoning: `It is paused, with ${consumer.pending} messages pending.`,
  }

const filterMisses: Rule = ({ consumer, stream, filter }) => {
  if (filter === undefined || stream === undefined || filter.matches_stored_message) return false
  // A filter that could match is suspect only if it never has, though the stream has had messages.
  if (filter.overlaps_stream_subjects && (consumer.deliveries > 0 || stream.messages === 0)) return false
  const what = filter.overlaps_stream_subjects
    ? `none of the ${stream.messages} stored messages`
    : `none of the stream's subjects (${stream.subjects.join(", ")})`
  return {
    confidence: filter.overlaps_stream_subjects ? 0.75 : 0.95,
    cites: ["consumer", "stream", "filter"],
    reasoning: `${consumer.filters.join(", ")} matches ${what}.`,
  }
}

const redeliveries: Rule = ({ consumer, progress }) => {
  if (consumer.redelivered === 0 || progress === undefined || progress.ack_floor_moved) return false
  const repeats =
    consumer.deliveries - consumer.ack_floor_deliveries - (consumer.delivered_seq - consumer.ack_floor_seq)
  // One retry of one message among many is normal.
  if (
    repeats < 2 * consumer.redelivered &&
    consumer.redelivered < Math.max(2, consumer.ack_pending / 2) &&
    progress.deliveries < 2
  )
    return false
  const reasoning = `${consumer.redelivered} unacknowledged messages were delivered more than once, and nothing past sequence ${consumer.ack_floor_seq} gets acknowledged in order.`
  return { confidence: 0.9, cites: ["consumer", "progress"], reasoning }
}

const ackLimit: Rule = ({ consumer, progress }) =>
  consumer.pending > 0 &&
  consumer.ack_pending >= (consumer.max_ack_pending ?? Infinity) &&
  progress !== undefined &&
  (progress.deliveries === 0 || !progress.ack_floor_moved) && {
    confidence: 0.86,
    cites: ["consumer", "progress"],
    reasoning: `${consumer.ack_pending} messages await an ack, which is the limit, while ${consumer.pending} more wait.`,
  }

const discarded: Rule = ({ consumer, stream }) => {
  const isLimited = (stream?.max_msgs ?? stream?.max_bytes ?? stream?.max_age_seconds ?? null) !== null
  if (stream === undefined || !isLimited || stream.retention !== "limits" || !consumer.from_start)
    return false
  const missed = stream.first_seq - 1 - consumer.delivered_seq
  // Messages that were removed before the consumer was created don't count.
  const existedBeforeLoss =
    consumer.deliveries > 0 ||
    Date.parse(stream.first_at ?? stream.last_at ?? "") > Date.parse(consumer.created_at)
  if (missed <= 0 || !existedBeforeLoss || (consumer.filters.length > 0 && consumer.pending === 0))
    return false
  const reasoning = `The consumer has reached sequence ${consumer.delivered_seq}, and the stream now starts at ${stream.first_seq}: up to ${missed} messages are gone undelivered.`
  return {
    confidence: consumer.filters.length === 0 ? 0.88 : 0.83,
    cites: ["consumer", "stream"],
    reasoning,
  }
}

const nobodyPulls: Rule = ({ consumer, progress }, now) => {
  if (
    progress === undefined ||
    consumer.waiting + progress.waiting + progress.deliveries > 0 ||
    progress.ack_floor_moved ||
    progress.ack_pending_change < 0
  )
    return false
  // A worker that is busy with what it fetched has no pull open either.
  const isBusy =
    consumer.ack_pending > 0 &&
    now - Date.parse(consumer.last_delivered_at ?? "") < consumer.ack_wait_seconds * 1000
  const reasoning = `${consumer.pending + consumer.ack_pending} messages wait, and in ${progress.seconds} seconds no client ${consumer.mode === "pull" ? "asked for any" : "was subscribed"}.`
  return !isBusy && { confidence: 0.8, cites: ["consumer", "progress"], reasoning }
}

const tooSlow: Rule = ({ consumer, progress }) =>
  progress?.ack_floor_moved === true &&
  progress.pending_change > 0 &&
  consumer.pending > lagThreshold && {
    confidence: 0.7,
    cites: ["consumer", "progress"],
    reasoning: `In ${progress.seconds} seconds it took ${progress.deliveries} messages, and its backlog grew by ${progress.pending_change}.`,
  }

/** Every rule reads the consumer's state, so none applies to a snapshot that lacks it. */
const ifConsumerKnown =
  (rule: Rule): Diagnosis.Rule<Facts> =>
  ({ consumer, ...others }, now) =>
    consumer && rule({ ...others, consumer }, now)

export const lagDiagnosis = Diagnosis.make({
  reportType: "consumer_lag",
  evidenceVersion: "mqdesk.evidence.nats-consumer-lag.v1",
  rulesVersion: "mqdesk.rules.nats-consumer-lag.v1",
  evidenceKinds,
  causes,
  rules: {
    consumer_paused: ifConsumerKnown(paused),
    filter_matches_nothing: ifConsumerKnown(filterMisses),
    redelivery_loop: ifConsumerKnown(redeliveries),
    max_ack_pending_reached: ifConsumerKnown(ackLimit),
    messages_discarded: ifConsumerKnown(discarded),
    nobody_pulling: ifConsumerKnown(nobodyPulls),
    slow_consumer: ifConsumerKnown(tooSlow),
  },
})
