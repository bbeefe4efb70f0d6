import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Caller } from "../../../toolkit/Caller.ts"
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import { consumerFor, streamFor } from "../confinement/streams.ts"
import { storedMessage } from "../lookup.ts"
import { describeStream, type Stream } from "../streamTools.ts"
import { overlaps } from "../subjects.ts"
import { type Position, positionOf, type Snapshot } from "./evidence.ts"
import { lagDiagnosis } from "./rules.ts"

type Target = typeof Snapshot.Type.target

const watchSeconds = 1.5

const matchFilters = Effect.fnUntraced(function* (
  stream: typeof Stream.Type,
  { pending, filters }: Position,
) {
  // A pending message already proves that a filter matches.
  const firstMatches = yield* Effect.forEach(
    pending > 0 ? [] : filters,
    (filter) => storedMessage(stream.name, { seq: 1, next_by_subj: filter }),
    { concurrency: 8 },
  )
  return {
    // A stream that copies others holds subjects beyond its own.
    overlaps_stream_subjects:
      stream.sources.length > 0 ||
      filters.some((filter) => stream.subjects.some((subject) => overlaps(filter, subject))),
    matches_stored_message: pending > 0 || firstMatches.some((message) => message !== null),
  }
})

const watchProgress = <E, R>(readPosition: Effect.Effect<Position, E, R>, first: Position) =>
  Effect.map(Effect.delay(readPosition, watchSeconds * 1000), (later) => ({
    seconds: watchSeconds,
    deliveries: later.deliveries - first.deliveries,
    ack_floor_moved: later.ack_floor_seq > first.ack_floor_seq,
    pending_change: later.pending - first.pending,
    ack_pending_change: later.ack_pending - first.ack_pending,
    waiting: later.waiting,
  }))

/** Fails only if the stream or the consumer can't be read. Any other source that fails is recorded as absent. */
export const gather = Effect.fnUntraced(function* (caller: Caller, target: Target) {
  const { observe, present, absenceOf } = Diagnosis
  const view = yield* streamFor(caller, target.stream)
  const stream = describeStream(view)
  const readPosition = Effect.map(consumerFor(caller, view, target.consumer), positionOf)
  const consumer = yield* readPosition
  const { pending, ack_pending, redelivered } = consumer
  const shouldWatch = !consumer.paused && pending + ack_pending > 0
  const observations = {
    consumer: present(
      consumer,
      `${pending} pending, ${ack_pending} awaiting an ack, ${redelivered} redelivered.`,
    ),
    stream: present(
      stream,
      `${stream.messages} messages, sequences ${stream.first_seq} to ${stream.last_seq}.`,
    ),
    ...(consumer.filters.length > 0 && {
      filter: yield* observe(
        matchFilters(stream, consumer),
        "The filter against the stream's subjects and messages.",
        absenceOf,
      ),
    }),
    ...(shouldWatch && {
      progress: yield* observe(
        watchProgress(readPosition, consumer),
        `What changed in ${watchSeconds} seconds.`,
        absenceOf,
      ),
    }),
  }
  const time = yield* Clock.currentTimeMillis
  return { ...lagDiagnosis.takeSnapshot(observations, [target.stream, target.consumer], time), target }
})
