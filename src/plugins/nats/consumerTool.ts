import type { ConsumerInfo } from "@nats-io/jetstream"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../lib/schema/Field.ts"
import type { Caller } from "../../toolkit/Caller.ts"
import * as Paging from "../../toolkit/Paging.ts"
import * as Tool from "../../toolkit/Tool.ts"
import { allConsumersFor, streamFor, streamNamesFor, unsearchedWarning } from "./confinement/streams.ts"
import { readStreams } from "./lag/streams.ts"
import { filtersOf, type SilentConsumer, timeOrNull } from "./lookup.ts"
import { namespace, touchesStream } from "./namespace.ts"
import { Nats } from "./Nats.ts"
import { Count, Limit, limitOrNull, Names, Time } from "./streamTools.ts"
import { isOwnStream, Name } from "./subjects.ts"
import { clusterField, onSystem } from "./Systems.ts"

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

const ListedConsumer = Schema.Struct({
  stream: Schema.String,
  name: Schema.String,
  mode: Schema.NullOr(Consumer.fields.mode),
  filters: Schema.NullOr(Names),
  pending: Count,
  ack_pending: Count,
  max_ack_pending: Limit,
  redelivered: Count,
  waiting: Count,
  paused: Schema.NullOr(Schema.Boolean),
  last_delivered_at: Time,
  /** Why the figures are null. */
  unavailable: Schema.optionalKey(Schema.String),
})

const unavailableConsumer = ({ name, reason, config }: SilentConsumer) => ({
  name,
  mode: config ? (config.deliver_subject ? ("push" as const) : ("pull" as const)) : null,
  filters: config ? filtersOf({ config }) : null,
  pending: null,
  ack_pending: null,
  max_ack_pending: limitOrNull(config?.max_ack_pending),
  redelivered: null,
  waiting: null,
  paused: null,
  last_delivered_at: null,
  unavailable: reason,
})

/** The consumers of an offline stream still have names, but only its state tells which a confined key may see. */
const consumerRows = Effect.fnUntraced(function* (caller: Caller, stream: string) {
  const view = yield* Effect.catchIf(
    streamFor(caller, stream),
    (error) => caller.allow === undefined && error.code !== "not_found" && !isOwnStream(stream),
    (error) => Effect.succeed({ isShared: false, isUnsearched: false, error }),
  )
  const { answering, silent } = yield* allConsumersFor(caller, stream, view.isShared)
  const rows = [...answering.map(consumerRow), ...silent.map(unavailableConsumer)]
  // A cluster lists no consumers for a stream that doesn't exist, too.
  if (rows.length === 0 && "error" in view) return yield* view.error
  return {
    rows: rows.map((row) => ({ stream, ...row })),
    warning: view.isUnsearched ? `${stream}: ${unsearchedWarning}` : undefined,
  }
})

/** One listing of all streams tells which have no consumers to ask for. A confined key has few streams. */
const streamsWorthAsking = (caller: Caller) =>
  caller.allow === undefined
    ? Effect.map(readStreams, ({ available, unavailable }) => ({
        names: [
          ...available.flatMap(({ config, state }) => (state.consumer_count > 0 ? config.name : [])),
          ...unavailable,
        ],
        warning: undefined,
      }))
    : streamNamesFor(caller)

const rowsOfAllStreams = Effect.fnUntraced(function* (caller: Caller) {
  const { names, warning } = yield* streamsWorthAsking(caller)
  const missing: Array<string> = []
  const rowsOf = (stream: string) =>
    Effect.catch(consumerRows(caller, stream), ({ code }) => {
      if (code !== "not_found") missing.push(stream)
      return Effect.succeed({ rows: [], warning: undefined })
    })
  const listings = yield* Effect.forEach(names, rowsOf, { concurrency: 32 })
  const partial = `The consumers of ${missing.length} streams are missing, such as those of ${missing[0]}, which did not answer.`
  const warnings = [missing.length > 0 ? partial : warning, listings.find((each) => each.warning)?.warning]
  return {
    rows: listings.flatMap(({ rows }) => rows),
    warning: warnings.filter(Boolean).join(" ") || undefined,
  }
})

/** The pages of one listing share a load. */
const recentRowsOfAllStreams = (caller: Caller) =>
  Nats.use((nats) => {
    const key = JSON.stringify(["consumers", caller.allow?.get(namespace.plugin)])
    const load = Effect.provideService(rowsOfAllStreams(caller), Nats, nats)
    return Effect.map(nats.cache.get(key, 1000, load), ({ value }) => value)
  })

export const listConsumers = Tool.make({
  name: "nats_list_consumers",
  description:
    "List JetStream consumers with their backlog. To learn why one is behind, use nats_diagnose_consumer_lag.",
  scope: "monitoring",
  access: "read",
  input: Schema.Struct({
    cluster: clusterField,
    stream: Field.optional(Name, "Only this stream's."),
    filter: Paging.filterInput,
    ...Paging.pageInput,
  }),
  output: Schema.Struct({ ...Paging.pageOutput(ListedConsumer), warning: Schema.optionalKey(Schema.String) }),
  touches: { ...touchesStream, names: ({ stream }) => (stream === undefined ? [] : [stream]) },
  handler: onSystem(
    Effect.fnUntraced(function* ({ stream, filter, ...request }, { caller }) {
      const { rows, warning } =
        stream === undefined ? yield* recentRowsOfAllStreams(caller) : yield* consumerRows(caller, stream)
      // Names hold no space. Across streams, the filter matches a stream's name too.
      const keyOf = (row: (typeof rows)[number]) =>
        stream === undefined ? `${row.stream} ${row.name}` : row.name
      const matching = Paging.containing(rows, filter, keyOf).toSorted((a, b) =>
        Paging.byCodePoint(keyOf(a), keyOf(b)),
      )
      const page = yield* Paging.paginate(
        matching,
        request,
        ["consumers", stream, filter?.toLowerCase()],
        keyOf,
      )
      return { ...page, ...(warning && { warning }) }
    }),
  ),
})
