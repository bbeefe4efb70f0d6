import * as Schema from "effect/Schema"
import * as Diagnosis from "../../../toolkit/Diagnosis.ts"
import { Figure } from "../../../toolkit/Flow.ts"
import { Activity } from "../activity/Activity.ts"
import { Consumers } from "../activity/consumers.ts"
import { Limits } from "../limits.ts"
import { Alarm } from "../management/alarms.ts"

const Count = Schema.Finite

const QueueState = Schema.Struct({
  type: Schema.String,
  outage: Schema.optionalKey(Schema.String),
  ready: Figure,
  unacknowledged: Figure,
  oldest_age_ms: Figure,
  consumers: Figure,
  limits: Limits,
  is_full: Schema.Boolean,
  is_delay_queue: Schema.Boolean,
  /** Nobody consumes from where its messages go either, so it may be a work queue that has lost its consumers. */
  is_delay_unproven: Schema.optionalKey(Schema.Boolean),
  /** The queue has filled, and its counts don't show that yet. */
  is_stale: Schema.Boolean,
  /** Dead letters that it held both when the watch began and when it ended. */
  stuck_dead_letters: Schema.optionalKey(Count),
})

const Traffic = Schema.Struct({
  ...Activity.fields,
  /** At least this many left unfinished within the last five minutes. */
  discarded: Count,
  discarded_ago: Figure,
  /** Too few to be proved gone, but they probably reached the delivery limit. */
  past_delivery_limit: Count,
  /** Its redeliveries are retries by way of its dead-letter route, which a quorum queue counts alike. */
  is_retrying: Schema.optionalKey(Schema.Boolean),
  /** They had a dead-letter route. */
  are_discards_kept: Schema.Boolean,
  /** The latest publishes are missing too, though the depth may only be late in showing them. */
  may_discard: Schema.Boolean,
})

const sourceTool = "rabbitmq_describe_queue"

export const evidenceKinds = {
  queue: { kind: "queue_state", sourceTool, data: QueueState, isPrimary: true },
  traffic: { kind: "queue_traffic", sourceTool, data: Traffic },
  consumers: { kind: "queue_consumers", sourceTool, data: Consumers },
  alarms: {
    kind: "cluster_alarms",
    sourceTool: "rabbitmq_describe_cluster",
    data: Schema.Struct({ alarms: Schema.Array(Alarm) }),
  },
  history: Diagnosis.historyKind,
}

export const Snapshot = Schema.Struct({
  ...Diagnosis.snapshotFields(evidenceKinds),
  target: Schema.Struct({
    cluster: Schema.optionalKey(Schema.String),
    vhost: Schema.String,
    queue: Schema.String,
  }),
})

export type Facts = Diagnosis.Facts<typeof evidenceKinds>
export type Fact<Id extends keyof Facts> = NonNullable<Facts[Id]>
export type Rule = (facts: Facts) => ReturnType<Diagnosis.Rule<Facts>>
