import type { ConsumerInfo } from "@nats-io/jetstream"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import type { ToolError } from "../../../toolkit/ToolError.ts"
import { consumersOf, stored, streamInfo, unknownName } from "../lookup.ts"
import { Nats } from "../Nats.ts"
import { Consumer, consumerRow, describeStream, Stream } from "../streamTools.ts"
import { overlaps } from "../subjects.ts"

const Position = Schema.Struct({
  ...Consumer.fields,
  created_at: Schema.String,
  /** Whether it was meant to get everything from the stream's start. */
  from_start: Schema.Boolean,
  ack_wait_seconds: Schema.Finite,
  /** Every delivery so far, repeats included. */
  deliveries: Schema.Int,
  delivered_seq: Schema.Int,
  /** Everything up to this sequence is acknowledged, and it took this many deliveries. */
  ack_floor_seq: Schema.Int,
  ack_floor_deliveries: Schema.Int,
})

export const kinds = {
  consumer: { kind: "consumer_state", sourceTool: "nats_list_consumers", data: Position },
  stream: { kind: "stream_state", sourceTool: "nats_describe_stream", data: Stream },
  filter: {
    kind: "filter_match",
    sourceTool: "nats_describe_stream",
    data: Schema.Struct({ overlaps_stream_subjects: Schema.Boolean, matches_stored_message: Schema.Boolean }),
  },
  progress: {
    kind: "consumer_progress",
    sourceTool: "nats_list_consumers",
    data: Schema.Struct({
      seconds: Schema.Finite,
      deliveries: Schema.Int,
      ack_floor_moved: Schema.Boolean,
      pending_change: Schema.Int,
      ack_pending_change: Schema.Int,
      waiting: Schema.Int,
    }),
  },
}

export type Facts = Diagnosis.Facts<typeof kinds>

export const Snapshot = Schema.Struct({
  ...Diagnosis.snapshotFields(kinds),
  target: Schema.Struct({ stream: Schema.String, consumer: Schema.String }),
})

const sampleSeconds = 1.5

const positionOf = (info: ConsumerInfo): typeof Position.Type => ({
  ...consumerRow(info),
  created_at: info.created,
  from_start: info.config.deliver_policy === "all",
  ack_wait_seconds: (info.config.ack_wait ?? 0) / 1e9,
  deliveries: info.delivered.consumer_seq,
  delivered_seq: info.delivered.stream_seq,
  ack_floor_seq: info.ack_floor.stream_seq,
  ack_floor_deliveries: info.ack_floor.consumer_seq,
})

const observe = <A, R>(source: Effect.Effect<A, ToolError, R>, summary: string) =>
  Effect.match(source, {
    onSuccess: (data) => Diagnosis.present(data, summary),
    onFailure: ({ code, message }): Diagnosis.Absence => ({
      status:
        code === "backend_timeout"
          ? "timeout"
          : code === "permission_denied"
            ? "unauthorized"
            : "unavailable",
      errorCode: code,
      summary: message,
    }),
  })

export const gather = Effect.fnUntraced(function* (target: typeof Snapshot.Type.target) {
  const nats = yield* Nats
  const stream = describeStream(yield* streamInfo(target.stream))
  const look = Effect.map(
    nats.use(({ manager }) => manager.consumers.info(target.stream, target.consumer)),
    positionOf,
  )
  const first = yield* Effect.catchIf(
    look,
    (error) => error.code === "not_found",
    () =>
      Effect.flatMap(consumersOf(target.stream), (all) =>
        Effect.fail(
          unknownName(
            "consumer",
            target.consumer,
            all.map((each) => each.name),
            "nats_list_consumers lists them.",
          ),
        ),
      ),
  )

  const matchFilter = Effect.map(
    Effect.forEach(
      first.pending > 0 ? [] : first.filters,
      (next_by_subj) => stored(target.stream, { seq: 1, next_by_subj }),
      { concurrency: 8 },
    ),
    (found) => ({
      // A stream that copies others holds subjects beyond its own.
      overlaps_stream_subjects:
        stream.sources.length > 0 ||
        first.filters.some((filter) => stream.subjects.some((subject) => overlaps(filter, subject))),
      matches_stored_message: first.pending > 0 || found.some((message) => message !== null),
    }),
  )
  const watch = Effect.map(Effect.delay(look, sampleSeconds * 1000), (later) => ({
    seconds: sampleSeconds,
    deliveries: later.deliveries - first.deliveries,
    ack_floor_moved: later.ack_floor_seq > first.ack_floor_seq,
    pending_change: later.pending - first.pending,
    ack_pending_change: later.ack_pending - first.ack_pending,
    waiting: later.waiting,
  }))

  const observations = {
    consumer: Diagnosis.present(
      first,
      `${first.pending} pending, ${first.ack_pending} awaiting an ack, ${first.redelivered} redelivered.`,
    ),
    stream: Diagnosis.present(
      stream,
      `${stream.messages} messages, sequences ${stream.first_seq} to ${stream.last_seq}.`,
    ),
    ...(first.filters.length > 0 && {
      filter: yield* observe(matchFilter, "The filter against the stream's subjects and messages."),
    }),
    ...(!first.paused &&
      first.pending + first.ack_pending > 0 && {
        progress: yield* observe(watch, `What changed in ${sampleSeconds} seconds.`),
      }),
  }
  const origin = {
    version: "mqdesk.evidence.nats-consumer-lag.v1",
    query: [target.stream, target.consumer],
    time: yield* Clock.currentTimeMillis,
  }
  return { ...Diagnosis.takeSnapshot(kinds, observations, origin), target }
})
