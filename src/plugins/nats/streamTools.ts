import type { ConsumerInfo, StreamInfo } from "@nats-io/jetstream"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Paging from "../../toolkit/Paging.ts"
import * as Tool from "../../toolkit/Tool.ts"
import { consumersOf, streamField, streamInfo, streamNames, timeOrNull } from "./lookup.ts"
import { Nats } from "./Nats.ts"

const Time = Schema.NullOr(Schema.String)
const Names = Schema.Array(Schema.String)
const maxSubjectsListed = 5

/** Null for no limit. */
const Limit = Schema.NullOr(Schema.Finite)
const limitOrNull = (value: number | undefined) => (value !== undefined && value > 0 ? value : null)
const seconds = (nanoseconds: number | undefined) => limitOrNull((nanoseconds ?? 0) / 1e9)

const StreamRow = Schema.Struct({
  name: Schema.String,
  subjects: Names,
  messages: Schema.Int,
  bytes: Schema.Int,
  consumer_count: Schema.Int,
  last_at: Time,
})

const streamRow = ({ config, state }: StreamInfo): typeof StreamRow.Type => ({
  name: config.name,
  subjects: config.subjects ?? [],
  messages: state.messages,
  bytes: state.bytes,
  consumer_count: state.consumer_count,
  last_at: timeOrNull(state.last_ts),
})

export const Stream = Schema.Struct({
  ...StreamRow.fields,
  first_seq: Schema.Int,
  last_seq: Schema.Int,
  first_at: Time,
  subject_count: Schema.Int,
  retention: Schema.String,
  storage: Schema.String,
  discard: Schema.String,
  max_msgs: Limit,
  max_bytes: Limit,
  max_age_seconds: Limit,
  max_msgs_per_subject: Limit,
  replicas: Schema.Int,
  /** Replicas that are offline or behind. */
  lagging_replicas: Names,
  sources: Names,
})

export const describeStream = (info: StreamInfo): typeof Stream.Type => {
  const { config, state, cluster } = info
  return {
    ...streamRow(info),
    first_seq: state.first_seq,
    last_seq: state.last_seq,
    first_at: timeOrNull(state.first_ts),
    subject_count: state.num_subjects ?? 0,
    retention: config.retention,
    storage: config.storage,
    discard: config.discard,
    max_msgs: limitOrNull(config.max_msgs),
    max_bytes: limitOrNull(config.max_bytes),
    max_age_seconds: seconds(config.max_age),
    max_msgs_per_subject: limitOrNull(config.max_msgs_per_subject),
    replicas: config.num_replicas,
    lagging_replicas: (cluster?.replicas ?? []).filter((peer) => !peer.current).map((peer) => peer.name),
    sources: [config.mirror ?? [], config.sources ?? []].flat().map((source) => source.name),
  }
}

export const Consumer = Schema.Struct({
  name: Schema.String,
  mode: Schema.Literals(["pull", "push"]),
  filters: Names,
  /** Not yet delivered. */
  pending: Schema.Int,
  ack_pending: Schema.Int,
  max_ack_pending: Limit,
  redelivered: Schema.Int,
  /** Open pull requests, or 1 for a push consumer that has a subscriber. */
  waiting: Schema.Int,
  paused: Schema.Boolean,
  last_delivered_at: Time,
})

/** Empty for a consumer that takes the whole stream. */
export const filtersOf = ({ config }: ConsumerInfo) =>
  config.filter_subjects ?? (config.filter_subject ? [config.filter_subject] : [])

export const consumerRow = (info: ConsumerInfo): typeof Consumer.Type => ({
  name: info.name,
  mode: info.config.deliver_subject ? "push" : "pull",
  filters: filtersOf(info),
  pending: info.num_pending,
  ack_pending: info.num_ack_pending,
  max_ack_pending: limitOrNull(info.config.max_ack_pending),
  redelivered: info.num_redelivered,
  waiting: info.num_waiting + (info.push_bound === true ? 1 : 0),
  paused: info.paused === true,
  last_delivered_at: timeOrNull(info.delivered.last_active),
})

const common = { scope: "monitoring", access: "read" } as const

export const streamTools = [
  Tool.make({
    ...common,
    name: "nats_list_streams",
    description:
      "List JetStream streams with their size and up to five of their subjects. A key-value bucket is the stream KV_<bucket>.",
    input: Schema.Struct({ filter: Paging.filterInput, ...Paging.pageInput }),
    output: Schema.Struct(Paging.pageOutput(StreamRow)),
    handler: Effect.fnUntraced(function* ({ filter, ...request }) {
      const nats = yield* Nats
      const page = yield* Paging.paginate(
        Paging.containing(yield* streamNames, filter, String),
        request,
        ["streams", filter?.toLowerCase()],
        String,
      )
      // Only the page's streams are measured. One that was deleted a moment ago is left out.
      const measure = Effect.forEach(
        page.items,
        (name) =>
          Effect.catchIf(
            nats.request("stream.info", async ({ manager }) => [streamRow(await manager.streams.info(name))]),
            (error) => error.code === "not_found",
            () => Effect.succeed([]),
          ),
        { concurrency: 50 },
      )
      const items = (yield* nats.cache.get(`page ${page.items.join(" ")}`, 1000, measure)).value.flat()
      return {
        ...page,
        count: items.length,
        items: items.map((row) => ({ ...row, subjects: row.subjects.slice(0, maxSubjectsListed) })),
      }
    }),
  }),
  Tool.make({
    ...common,
    name: "nats_describe_stream",
    description: "Describe a JetStream stream: its subjects, sequence range, retention, limits and replicas.",
    input: Schema.Struct({ stream: streamField }),
    output: Stream,
    handler: ({ stream }) => Effect.map(streamInfo(stream), describeStream),
  }),
  Tool.make({
    ...common,
    name: "nats_list_consumers",
    description:
      "List a JetStream stream's consumers with their backlog. To learn why one is behind, use nats_diagnose_consumer_lag.",
    input: Schema.Struct({ stream: streamField, filter: Paging.filterInput, ...Paging.pageInput }),
    output: Schema.Struct(Paging.pageOutput(Consumer)),
    handler: Effect.fnUntraced(function* ({ stream, filter, ...request }) {
      const rows = (yield* consumersOf(stream))
        .map(consumerRow)
        .toSorted((a, b) => Paging.byCodePoint(a.name, b.name))
      return yield* Paging.paginate(
        Paging.containing(rows, filter, (row) => row.name),
        request,
        ["consumers", stream, filter?.toLowerCase()],
        (row) => row.name,
      )
    }),
  }),
]
