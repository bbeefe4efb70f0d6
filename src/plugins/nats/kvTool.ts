// Reads a key-value bucket through its stream, so it makes no consumer and leaves nothing behind.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { decodeHeaders } from "../../lib/nats/headers.ts"
import * as Field from "../../lib/schema/Field.ts"
import { quote } from "../../lib/schema/nearest.ts"
import type { Caller } from "../../toolkit/Caller.ts"
import * as Collect from "../../toolkit/Collect.ts"
import * as Paging from "../../toolkit/Paging.ts"
import * as Payload from "../../toolkit/Payload.ts"
import * as Tool from "../../toolkit/Tool.ts"
import { invalidArguments, ToolError } from "../../toolkit/ToolError.ts"
import { lastMessageOn, streamFor, streamNamesFor, type StreamView } from "./confinement/streams.ts"
import { copyWarning } from "./copyWarning.ts"
import { forEachSubject } from "./forEachSubject.ts"
import { orIfNotFound, unknownName } from "./lookup.ts"
import { fitAlone, messageFields, messageRow } from "./messageRow.ts"
import { allowedParts, mayUse, namespace } from "./namespace.ts"
import type { StoredMessage } from "./storedMessages.ts"
import { Name } from "./subjects.ts"
import { clusterField, onSystem } from "./Systems.ts"

const Key = Schema.String.check(
  Schema.isPattern(/^[-/=\w]+(\.[-/=\w]+)*$/, { message: "may hold letters, digits, -/_= and inner dots" }),
)

const bucketsAmong = (streams: ReadonlyArray<string>) =>
  streams.filter((name) => name.startsWith("KV_")).map((name) => name.slice(3))

const unknownBucket = Effect.fnUntraced(function* (caller: Caller, bucket: string) {
  const { names } = yield* streamNamesFor(caller)
  if (names.includes(`OBJ_${bucket}`))
    return yield* invalidArguments(
      `${bucket} is an object store, not a key-value bucket`,
      `These tools don't read objects. nats_describe_stream describes OBJ_${bucket}.`,
    )
  return yield* unknownName("bucket", bucket, bucketsAmong(names), "Call without bucket to list the buckets.")
})

/** A bucket that copies others, or once did, may keep its keys under their names. */
const subjectOf = (key: string) => `$KV.*.${key}`

const marksRemoval = ({ headerBlock }: StoredMessage) => {
  if (headerBlock === undefined) return false
  const headers = decodeHeaders(headerBlock)
  return ["DEL", "PURGE"].includes(headers.get("KV-Operation")) || headers.has("Nats-Marker-Reason")
}

const lastWrite = (caller: Caller, { config, mirror, sources }: StreamView, key: string) => {
  const own = `$KV.${config.name.slice(3)}.${key}`
  const lastOn = (subject: string) => lastMessageOn(config.name, allowedParts(caller, [subject]))
  if (mirror || sources?.length) return lastOn(subjectOf(key))
  // A wildcard makes the server search, so it comes second.
  return Effect.flatMap(lastOn(own), (found) => (found ? Effect.succeed(found) : lastOn(subjectOf(key))))
}

const readEntry = Effect.fnUntraced(function* (caller: Caller, view: StreamView, key: string) {
  const message = yield* lastWrite(caller, view, key)
  if (message !== undefined && !marksRemoval(message)) return message
  const removal = message ? `; it was removed at ${message.time.toISOString()}` : ""
  return yield* new ToolError({
    code: "not_found",
    message: `there is no key in ${quote(view.config.name.slice(3))} named ${quote(key)}${removal}`,
    suggestions: [copyWarning(view) ?? "Call without key to list the keys."],
  })
})

/** Each key costs a request, so one call checks at most this many. */
const maxKeysChecked = 5000
const keysAtOnce = 64

/** A deleted key keeps its subject, so a page reads on past such keys, and the total is known only if all were checked. */
const liveKeys = Effect.fnUntraced(function* (
  caller: Caller,
  view: StreamView,
  wanted: string | undefined,
  { limit, cursor }: Paging.PageRequest,
  query: ReadonlyArray<string | undefined>,
) {
  const pager = Paging.makeNamePager({ limit: maxKeysChecked, cursor }, query)
  yield* forEachSubject(view.config.name, subjectOf(">"), (subject) => {
    const name = subject.slice(subject.indexOf(".", "$KV.".length) + 1)
    if (mayUse(caller, subject) && (!wanted || name.toLowerCase().includes(wanted))) pager.add(name)
  })
  const candidates = yield* pager.page
  const isLive = (key: string) =>
    Effect.map(lastWrite(caller, view, key), (message) => message !== undefined && !marksRemoval(message))
  // One key past the page shows that the next page won't be empty.
  const live: Array<string> = []
  let checked = 0
  while (checked < candidates.count && live.length <= limit) {
    const batch = candidates.items.slice(checked, checked + (checked === 0 ? limit + 1 : keysAtOnce))
    live.push(...(yield* Effect.filter(batch, isLive, { concurrency: keysAtOnce })))
    checked += batch.length
  }
  const items = live.slice(0, limit)
  const last = live.length > limit ? items.at(-1) : undefined
  const next_cursor = last === undefined ? candidates.next_cursor : Paging.writeCursor(query, last)
  const has_more = next_cursor !== null
  const total_count = candidates.total_count - (checked - live.length)
  const isUpperBound = checked < candidates.total_count && { total_count_is_upper_bound: true }
  return {
    names: { total_count, ...isUpperBound, items, count: items.length, has_more, next_cursor },
    note:
      has_more && items.length === 0
        ? `These ${maxKeysChecked} keys were all deleted. Go on with next_cursor.`
        : undefined,
  }
})

export const kvRead = Tool.make({
  scope: "publish",
  access: "read",
  name: "nats_kv_read",
  description:
    "Read one key of a NATS key-value bucket. Omit key to list its keys, and bucket too to list the buckets.",
  input: Schema.Struct({
    cluster: clusterField,
    bucket: Field.optional(Name, "The bucket's name."),
    key: Field.optional(Key, "The key to read."),
    max_bytes: Collect.maxBytesField,
    payload_offset: Payload.offsetField,
    filter: Paging.filterInput,
    ...Paging.pageInput,
  }),
  output: Schema.Struct({
    entry: Schema.optionalKey(
      Schema.Struct({
        key: Schema.String,
        revision: Schema.Int,
        time: Schema.String,
        ...messageFields,
        ...Payload.nextOffsetOutput,
      }),
    ),
    names: Schema.optionalKey(
      Schema.Struct({
        ...Paging.pageOutput(Schema.String),
        total_count_is_upper_bound: Schema.optionalKey(Schema.Boolean),
      }),
    ),
    warning: Schema.optionalKey(Schema.String),
  }),
  touches: {
    in: namespace,
    names: ({ bucket, key }) => (bucket === undefined ? [] : [`$KV.${bucket}.${key ?? ">"}`]),
    lookUp: ({ bucket, key }) =>
      Effect.succeed(bucket === undefined || key === undefined ? [] : [`$KV.${bucket}.${key}`]),
    isFiltered: true,
  },
  handler: onSystem(
    Effect.fnUntraced(function* ({ bucket, key, filter, max_bytes, payload_offset, ...request }, { caller }) {
      const wanted = filter?.toLowerCase()
      const query = ["kv", bucket, wanted]
      const pageOf = (names: ReadonlyArray<string>) =>
        Paging.paginate(Paging.containing(names, filter, String), request, query, String)
      if (bucket === undefined) {
        if (key !== undefined) return yield* invalidArguments("bucket: required with key")
        const { names, warning } = yield* streamNamesFor(caller)
        return { names: yield* pageOf(bucketsAmong(names)), ...(warning && { warning }) }
      }
      const view = yield* orIfNotFound(streamFor(caller, `KV_${bucket}`), unknownBucket(caller, bucket))
      if (
        view.config.subjects?.length &&
        !view.config.subjects.some((subject) => subject.startsWith("$KV.")) &&
        !view.config.subject_transform
      )
        return yield* invalidArguments(
          `KV_${bucket} is an ordinary stream`,
          "Read it with nats_read_messages.",
        )
      const warning = copyWarning(view)
      if (key !== undefined) {
        const message = yield* readEntry(caller, view, key)
        yield* Payload.checkOffset(message.data.length, payload_offset)
        const part = { max_bytes, payload_offset }
        const entry = { key, revision: message.seq, time: message.time.toISOString() }
        return {
          entry: fitAlone({ ...entry, ...messageRow(caller, message.data, undefined, part) }, part),
          ...(warning && { warning }),
        }
      }
      const { names, note } = yield* liveKeys(caller, view, wanted, request, query)
      const warnings = [warning, note].filter(Boolean).join(" ")
      return { names, ...(warnings && { warning: warnings }) }
    }),
  ),
})
