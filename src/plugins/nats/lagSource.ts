// NATS in the shared lag model: a consumer is a stream's durable consumer.
import type { ConsumerInfo, StreamInfo } from "@nats-io/jetstream"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Caller } from "../../toolkit/Caller.ts"
import * as Lag from "../../toolkit/Lag.ts"
import { byCodePoint } from "../../toolkit/Paging.ts"
import type { ToolError } from "../../toolkit/ToolError.ts"
import { consumerFor, streamFor } from "./confinement/streams.ts"
import {
  consumerInfo,
  filtersOf,
  freshStreamNames,
  listConsumers,
  orIfNotFound,
  storedMessage,
  streamInfo,
} from "./lookup.ts"

const complete = <A>(value: A): Lag.Observed<A> => ({ value, warnings: [] })

const withWarning = <A>(value: A, { message }: ToolError, consequence: string) =>
  Effect.succeed<Lag.Observed<A>>({ value, warnings: [`${message}; ${consequence}`] })

const readDurables = Effect.fnUntraced(function* (stream: string) {
  const countConsumers = Effect.map(streamInfo(stream), ({ state }) => state.consumer_count)
  const expected = yield* countConsumers
  const listed = expected === 0 ? [] : yield* listConsumers(stream)
  // A cluster leaves out consumers whose servers are down. Counting again tells that from one being deleted.
  const missing = listed.length < expected ? (yield* countConsumers) - listed.length : 0
  const names = listed.flatMap(({ config }) => config.durable_name ?? []).toSorted(byCodePoint)
  return {
    value: names.map((name): Lag.Consumer => ({ cluster: null, source: stream, name })),
    warnings: missing > 0 ? [`${missing} consumers of ${stream} did not answer, and are missing`] : [],
  }
})

const durablesOf = (stream: string) =>
  Effect.catch(readDurables(stream), (error) =>
    // A stream that was deleted a moment ago has no consumers to miss.
    error.code === "not_found"
      ? Effect.succeed(complete([]))
      : withWarning([], error, `the consumers of ${stream} are missing`),
  )

const list = Effect.fnUntraced(function* () {
  const streams = yield* Effect.forEach(yield* freshStreamNames, durablesOf, { concurrency: 8 })
  return { value: streams.flatMap((each) => each.value), warnings: streams.flatMap((each) => each.warnings) }
})

/** The stream sequence from which the consumer's unfinished messages lie; undefined if the server doesn't say. */
const firstUnfinishedSeq = ({ config, num_ack_pending, delivered, ack_floor }: ConsumerInfo) => {
  const finishedSeq = num_ack_pending > 0 ? ack_floor.stream_seq : delivered.stream_seq
  if (finishedSeq > 0 || config.deliver_policy === "all") return finishedSeq + 1
  return config.opt_start_seq
}

const oldestAgeMs = Effect.fnUntraced(function* (consumer: ConsumerInfo) {
  const seq = firstUnfinishedSeq(consumer)
  if (seq === undefined) return null
  const filters = filtersOf(consumer)
  const firstMatches = yield* Effect.forEach(
    filters.length === 0 ? [">"] : filters,
    (filter) => storedMessage(consumer.stream_name, { seq, next_by_subj: filter }),
    { concurrency: 8 },
  )
  const times = firstMatches.flatMap((message) => message?.time.getTime() ?? [])
  if (times.length === 0) return null
  const oldest = Math.min(...times)
  // Such a consumer skips all but the newest of the messages that were there before it, so this may not be one of its own.
  if (consumer.config.deliver_policy === "last_per_subject" && oldest < Date.parse(consumer.created))
    return null
  return Math.max(0, (yield* Clock.currentTimeMillis) - oldest)
})

/** Messages that left the stream before they were delivered. The server keeps no count, so this reads the gap. */
const lostOf = ({ state }: StreamInfo, consumer: ConsumerInfo): number | null => {
  const gap = state.first_seq - 1 - consumer.delivered.stream_seq
  const neverDelivered = consumer.delivered.stream_seq === 0
  const predatesConsumer =
    Date.parse(state.messages > 0 ? state.first_ts : state.last_ts) < Date.parse(consumer.created)
  // Without a gap, messages may still have been given up after `max_deliver` tries, which nothing counts.
  if (gap <= 0 || (neverDelivered && predatesConsumer))
    return (consumer.config.max_deliver ?? -1) > 0 ? null : 0
  // The gap may hold other subjects' messages, or ones that were gone before the consumer was made.
  return filtersOf(consumer).length > 0 || neverDelivered ? null : gap
}

const measure = Effect.fnUntraced(function* ({ source, name }: Lag.Consumer) {
  // The stream comes first, so that what a work queue removes in between can't look lost.
  const stream = yield* streamInfo(source)
  const consumer = yield* consumerInfo(source, name)
  const backlog = consumer.num_pending + consumer.num_ack_pending
  const age = yield* (backlog === 0 ? Effect.succeed(0) : oldestAgeMs(consumer)).pipe(
    Effect.map(complete),
    Effect.catch((error) => withWarning(null, error, "the oldest message's age is unknown")),
  )
  const value: Lag.Measurement = {
    backlog,
    oldestAgeMs: age.value,
    // Unlike the number of deliveries, this stands still while a message is only redelivered.
    progress: consumer.ack_floor.consumer_seq,
    lost: lostOf(stream, consumer),
  }
  return { value, warnings: age.warnings }
})

const isVisibleTo = (caller: Caller, { source, name }: Lag.Consumer) => {
  if (caller.allow === undefined) return Effect.succeed(true)
  const found = Effect.flatMap(streamFor(caller, source), (stream) => consumerFor(caller, stream, name))
  return orIfNotFound(Effect.as(found, true), Effect.succeed(false))
}

export const lagSource = Lag.add({ broker: "nats", scope: "monitoring", list, measure, isVisibleTo })
