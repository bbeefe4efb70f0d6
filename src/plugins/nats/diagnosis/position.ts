// Where a consumer stands in its stream, and what two such readings say of the time between them.
import type { ConsumerInfo } from "@nats-io/jetstream"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Consumer, consumerRow } from "../consumerTool.ts"
import { timeOrNull } from "../lookup.ts"
import { storedMessage } from "../storedMessages.ts"

export const Position = Schema.Struct({
  ...Consumer.fields,
  /** By the server's clock, like every other time here. */
  read_at: Schema.String,
  created_at: Schema.String,
  deliver_policy: Schema.String,
  /** Whether it was meant to get everything from the stream's start. */
  from_start: Schema.Boolean,
  start_seq: Schema.NullOr(Schema.Int),
  ack_policy: Schema.String,
  /** With a backoff, its longest step. */
  ack_wait_seconds: Schema.Finite,
  has_backoff: Schema.Boolean,
  max_deliver: Schema.NullOr(Schema.Int),
  priority_policy: Schema.NullOr(Schema.String),
  /** Every delivery so far, repeats included. */
  deliveries: Schema.Int,
  delivered_seq: Schema.Int,
  /** Everything up to this sequence is acknowledged, and it took this many deliveries. */
  ack_floor_seq: Schema.Int,
  ack_floor_deliveries: Schema.Int,
  /** The server forgets this and `last_delivered_at` when it restarts. */
  last_acked_at: Schema.NullOr(Schema.String),
})

export type Position = typeof Position.Type

const positionAt = (info: ConsumerInfo, now: number): Position => {
  const { config, delivered, ack_floor } = info
  const { max_deliver = -1, ack_wait = 0, priority_policy = "none" } = config
  const backoff = config.backoff ?? []
  return {
    ...consumerRow(info),
    // Servers before 2.10 give no time.
    read_at: info.ts ?? new Date(now).toISOString(),
    created_at: info.created,
    deliver_policy: config.deliver_policy,
    from_start: config.deliver_policy === "all",
    start_seq: config.opt_start_seq ?? null,
    ack_policy: config.ack_policy,
    ack_wait_seconds: Math.max(ack_wait, ...backoff) / 1e9,
    has_backoff: backoff.length > 0,
    // Without acks nothing is retried or given up. A bucket's watcher has max_deliver 1 all the same.
    max_deliver: max_deliver > 0 && config.ack_policy !== "none" ? max_deliver : null,
    priority_policy: priority_policy === "none" ? null : priority_policy,
    deliveries: delivered.consumer_seq,
    delivered_seq: delivered.stream_seq,
    ack_floor_seq: ack_floor.stream_seq,
    ack_floor_deliveries: ack_floor.consumer_seq,
    // Without acks, a delivery finishes its message.
    last_acked_at: timeOrNull((config.ack_policy === "none" ? delivered : ack_floor).last_active),
  }
}

export const positionOf = (info: ConsumerInfo) =>
  Effect.map(Clock.currentTimeMillis, (now) => positionAt(info, now))

export const backlogOf = ({ pending, ack_pending }: Position) => pending + ack_pending

/** How long before the reading something happened; Infinity if it never did, as far as the server remembers. */
export const msSince = ({ read_at }: Position, time: string | null) =>
  time === null ? Infinity : Math.max(0, Date.parse(read_at) - Date.parse(time))

/** False if either time is unknown. */
export const isAfter = (time: string | null | undefined, other: string | null | undefined) =>
  Date.parse(time ?? "") > Date.parse(other ?? "")

/** The messages acknowledged between two readings. Exact without a filter, under which repeats can pass for new messages. */
export const finishedBetween = (before: Position, after: Position) => {
  if (after.last_acked_at === null || after.last_acked_at === before.last_acked_at) return 0
  const taken = Math.min(after.deliveries - before.deliveries, after.delivered_seq - before.delivered_seq)
  return Math.max(1, taken - (after.ack_pending - before.ack_pending))
}

/** At least this many deliveries between two readings were repeats. */
export const repeatsBetween = (before: Position, after: Position) =>
  Math.max(0, after.deliveries - before.deliveries - (after.delivered_seq - before.delivered_seq))

/** The stream sequence from which the consumer's unfinished messages lie; null if the server doesn't say. */
const firstUnfinishedSeq = (consumer: Position) => {
  const finishedSeq = consumer.ack_pending > 0 ? consumer.ack_floor_seq : consumer.delivered_seq
  return finishedSeq > 0 || consumer.from_start ? finishedSeq + 1 : consumer.start_seq
}

/** The oldest unfinished message. Without one the age is 0, and it is null if the server doesn't say which it is. */
export const Oldest = Schema.Struct({
  seq: Schema.NullOr(Schema.Int),
  stored_at: Schema.NullOr(Schema.String),
  age_ms: Schema.NullOr(Schema.Finite),
})

export type Oldest = typeof Oldest.Type

const nothingWaits: Oldest = { seq: null, stored_at: null, age_ms: 0 }
const unknownOldest: Oldest = { seq: null, stored_at: null, age_ms: null }

export const readOldest = Effect.fnUntraced(function* (stream: string, consumer: Position) {
  if (backlogOf(consumer) === 0) return nothingWaits
  const seq = firstUnfinishedSeq(consumer)
  if (seq === null) return unknownOldest
  const firstMatches = yield* Effect.forEach(
    consumer.filters.length === 0 ? [">"] : consumer.filters,
    (filter) => storedMessage(stream, { seq, next_by_subj: filter }),
    { concurrency: 8 },
  )
  const [oldest] = firstMatches.filter((message) => message !== null).toSorted((a, b) => a.seq - b.seq)
  // A work queue has removed what was finished since the reading.
  if (oldest === undefined) return nothingWaits
  // Such a consumer skips all but the newest of the messages that were there before it, so this may not be one of its own.
  if (consumer.deliver_policy === "last_per_subject" && isAfter(consumer.created_at, oldest.timestamp))
    return unknownOldest
  return { seq: oldest.seq, stored_at: oldest.timestamp, age_ms: msSince(consumer, oldest.timestamp) }
})
