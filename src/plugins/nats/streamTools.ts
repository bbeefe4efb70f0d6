import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Caller } from "../../toolkit/Caller.ts"
import * as Paging from "../../toolkit/Paging.ts"
import * as Tool from "../../toolkit/Tool.ts"
import type { ToolError } from "../../toolkit/ToolError.ts"
import { streamFor, streamNamesFor, type StreamView, unsearchedWarning } from "./confinement/streams.ts"
import { copyWarning } from "./copyWarning.ts"
import { streamField, timeOrNull } from "./lookup.ts"
import { namespace, touchesStream } from "./namespace.ts"
import { Nats } from "./Nats.ts"
import { clusterField, onSystem } from "./Systems.ts"

export const Time = Schema.NullOr(Schema.String)
export const Names = Schema.Array(Schema.String)
const maxSubjectsListed = 5

/** Null for no limit. */
export const Limit = Schema.NullOr(Schema.Finite)
export const limitOrNull = (value: number | undefined) => (value !== undefined && value > 0 ? value : null)
const seconds = (nanoseconds: number | undefined) => limitOrNull((nanoseconds ?? 0) / 1e9)

export const Count = Schema.NullOr(Schema.Int)

const StreamRow = Schema.Struct({
  name: Schema.String,
  subjects: Names,
  messages: Count,
  /** Null for a confined key's part of a stream, since the server doesn't count bytes by subject. */
  bytes: Count,
  consumer_count: Count,
  last_at: Time,
  /** Why the counts are null. */
  withheld: Schema.optionalKey(Schema.String),
})

const streamRow = ({ config, state, isShared, isUnsearched }: StreamView): typeof StreamRow.Type => ({
  name: config.name,
  subjects: config.subjects ?? [],
  messages: isUnsearched ? null : state.messages,
  bytes: isShared ? null : state.bytes,
  consumer_count: isUnsearched ? null : state.consumer_count,
  last_at: timeOrNull(state.last_ts),
  ...(isUnsearched && { withheld: unsearchedWarning }),
})

export const Stream = Schema.Struct({
  ...StreamRow.fields,
  first_seq: Schema.Int,
  last_seq: Schema.Int,
  first_at: Time,
  subject_count: Count,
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

export const describeStream = (info: StreamView): typeof Stream.Type => {
  const { config, state, cluster } = info
  return {
    ...streamRow(info),
    first_seq: state.first_seq,
    last_seq: state.last_seq,
    first_at: timeOrNull(state.first_ts),
    subject_count: info.isUnsearched ? null : (state.num_subjects ?? 0),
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

const ListedStream = Schema.Struct({
  ...StreamRow.fields,
  subjects: Schema.NullOr(Names),
  /** Why the figures are null. */
  unavailable: Schema.optionalKey(Schema.String),
})

const unavailableStream = (name: string, { code, message }: ToolError): typeof ListedStream.Type => ({
  name,
  subjects: null,
  messages: null,
  bytes: null,
  consumer_count: null,
  last_at: null,
  unavailable: code === "backend_timeout" ? "it did not answer in time" : message,
})

/** A stream that was deleted a moment ago is left out. */
const measureStreams = Effect.fnUntraced(function* (caller: Caller, names: ReadonlyArray<string>) {
  const nats = yield* Nats
  const measure = (name: string) =>
    Effect.match(streamFor(caller, name), {
      onSuccess: (view): Array<typeof ListedStream.Type> => [streamRow(view)],
      onFailure: (error) => (error.code === "not_found" ? [] : [unavailableStream(name, error)]),
    })
  // Each offline stream may take the whole timeout.
  const measureAll = Effect.provideService(Effect.forEach(names, measure, { concurrency: 100 }), Nats, nats)
  if (caller.allow !== undefined) return (yield* measureAll).flat()
  return (yield* nats.cache.get(`page ${names.join(" ")}`, 1000, measureAll)).value.flat()
})

const common = { scope: "monitoring", access: "read" } as const

export const streamTools = [
  Tool.make({
    ...common,
    name: "nats_list_streams",
    description:
      "List JetStream streams with their size and up to five subjects. A key-value bucket is the stream KV_<bucket>.",
    input: Schema.Struct({ cluster: clusterField, filter: Paging.filterInput, ...Paging.pageInput }),
    output: Schema.Struct({ ...Paging.pageOutput(ListedStream), warning: Schema.optionalKey(Schema.String) }),
    touches: { in: namespace, isFiltered: true },
    handler: onSystem(
      Effect.fnUntraced(function* ({ filter, ...request }, { caller }) {
        const { names, warning } = yield* streamNamesFor(caller)
        const page = yield* Paging.paginate(
          Paging.containing(names, filter, String),
          request,
          ["streams", filter?.toLowerCase()],
          String,
        )
        // Only the page's streams are measured.
        const items = yield* measureStreams(caller, page.items)
        return {
          ...page,
          ...(warning && { warning }),
          count: items.length,
          items: items.map((row) => ({
            ...row,
            subjects: row.subjects?.slice(0, maxSubjectsListed) ?? null,
          })),
        }
      }),
    ),
  }),
  Tool.make({
    ...common,
    name: "nats_describe_stream",
    description: "Describe a JetStream stream: its subjects, sequence range, retention, limits and replicas.",
    input: Schema.Struct({ cluster: clusterField, stream: streamField }),
    output: Schema.Struct({ ...Stream.fields, warning: Schema.optionalKey(Schema.String) }),
    touches: touchesStream,
    handler: onSystem(({ stream }, { caller }) =>
      Effect.map(streamFor(caller, stream), (view) => {
        const warning = copyWarning(view)
        return { ...describeStream(view), ...(warning && { warning }) }
      }),
    ),
  }),
]
