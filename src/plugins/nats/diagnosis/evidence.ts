import type { ConsumerInfo } from "@nats-io/jetstream"
import * as Schema from "effect/Schema"
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import { Consumer, consumerRow, Stream } from "../streamTools.ts"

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

export type Position = typeof Position.Type

export const evidenceKinds = {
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

export type Facts = Diagnosis.Facts<typeof evidenceKinds>

export const Snapshot = Schema.Struct({
  ...Diagnosis.snapshotFields(evidenceKinds),
  target: Schema.Struct({ stream: Schema.String, consumer: Schema.String }),
})

export const positionOf = (info: ConsumerInfo): Position => ({
  ...consumerRow(info),
  created_at: info.created,
  from_start: info.config.deliver_policy === "all",
  ack_wait_seconds: (info.config.ack_wait ?? 0) / 1e9,
  deliveries: info.delivered.consumer_seq,
  delivered_seq: info.delivered.stream_seq,
  ack_floor_seq: info.ack_floor.stream_seq,
  ack_floor_deliveries: info.ack_floor.consumer_seq,
})
