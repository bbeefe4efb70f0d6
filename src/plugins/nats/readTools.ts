// These read by sequence number and create no consumer, so they consume nothing and leave nothing behind.
import type { StoredMsg } from "@nats-io/jetstream"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Collect from "../../toolkit/Collect.ts"
import * as Field from "../../lib/schema/Field.ts"
import * as Paging from "../../toolkit/Paging.ts"
import * as Time from "../../toolkit/Time.ts"
import * as Tool from "../../toolkit/Tool.ts"
import { Batch } from "../../toolkit/Batch.ts"
import { invalidArguments } from "../../toolkit/ToolError.ts"
import { quote } from "../../lib/schema/nearest.ts"
import { storedMessage, streamField, streamInfo, streamNames, unknownName } from "./lookup.ts"
import { messageFields, messageRow } from "./messageRow.ts"
import { isReserved, Name, SubjectFilter } from "./subjects.ts"

const common = { scope: "publish", access: "read" } as const

/** A stream may be full of system subjects, none of which is shown. */
const mostSkipped = 1000
const mostAhead = 32

/** Asks at once for the next match from each of `count` numbers, which misses none between the answers. */
const nextMatches = (stream: string, subject: string, from: number, count: number) =>
  Effect.forEach(
    Arr.range(from, from + count - 1),
    (seq) => storedMessage(stream, { seq, next_by_subj: subject }),
    {
      concurrency: "unbounded",
    },
  ).pipe(
    Effect.map((answers) =>
      Arr.dedupeAdjacentWith(
        answers.filter((message) => message !== null),
        (a, b) => a.seq === b.seq,
      ),
    ),
  )

const seqAtTime = Effect.fnUntraced(function* (stream: string, first: number, last: number, time: number) {
  let [low, high] = [first, last + 1]
  while (low < high) {
    const middle = Math.floor((low + high) / 2)
    const message = yield* storedMessage(stream, { seq: middle, next_by_subj: ">" })
    if (message !== null && message.time.getTime() < time) low = message.seq + 1
    else high = middle
  }
  return low
})

const StoredRow = Schema.Struct({
  seq: Schema.Int,
  time: Schema.String,
  subject: Schema.String,
  ...messageFields,
})

const storedRow = ({ seq, time, subject, data, header }: StoredMsg): typeof StoredRow.Type => ({
  seq,
  time: time.toISOString(),
  subject,
  ...messageRow(data, header),
})

const readMessages = Tool.make({
  ...common,
  name: "nats_read_messages",
  description: "Read a stream's stored messages, oldest first. It consumes nothing, even on a work queue.",
  input: Schema.Struct({
    stream: streamField,
    subject: Field.withDefault(SubjectFilter, ">", "Only messages that match this filter."),
    from_seq: Field.optional(
      Field.positiveInt,
      "Start at this sequence number, such as the last reply's next_seq.",
    ),
    since: Field.optional(Time.argument(), "Start at this RFC 3339 time."),
    limit: Field.withDefault(Field.intBetween(1, 100), 10, "The most messages to return."),
    max_bytes: Collect.maxBytesField,
  }),
  output: Schema.Struct({
    messages: Schema.Array(StoredRow),
    next_seq: Schema.NullOr(Schema.Int),
    last_seq: Schema.Int,
  }),
  handler: Effect.fnUntraced(function* ({ stream, subject, from_seq = 1, since, limit, max_bytes }) {
    const { state } = yield* streamInfo(stream)
    if (/^(KV|OBJ)_/.test(stream))
      return yield* invalidArguments(`${stream} is a bucket`, "Read a key-value bucket with nats_kv_read.")
    const batch = new Batch<typeof StoredRow.Type>(limit, max_bytes - 500)
    let seq = Math.max(
      from_seq,
      state.first_seq,
      since === undefined ? 1 : yield* seqAtTime(stream, state.first_seq, state.last_seq, since),
    )
    let [skipped, ahead] = [0, 1]
    while (batch.full === undefined && seq <= state.last_seq && skipped < mostSkipped) {
      const found = yield* nextMatches(stream, subject, seq, Math.min(ahead, limit - batch.rows.length))
      if (found.length === 0) seq = Infinity
      // Reading ahead pays only while the matches lie close together.
      ahead = found.length === ahead ? Math.min(2 * ahead, mostAhead) : 1
      for (const message of found) {
        // A removal between two answers can put them out of order.
        if (batch.full !== undefined || message.seq < seq) continue
        const isSkipped = isReserved(message.subject)
        skipped += Number(isSkipped)
        seq = message.seq + Number(isSkipped || batch.add(storedRow(message)))
      }
    }
    return { messages: batch.rows, next_seq: seq <= state.last_seq ? seq : null, last_seq: state.last_seq }
  }),
})

const Key = Schema.String.check(
  Schema.isPattern(/^[-/=\w]+(\.[-/=\w]+)*$/, { message: "may hold letters, digits, -/_= and inner dots" }),
)

const bucketNames = Effect.map(streamNames, (names) =>
  names.filter((name) => name.startsWith("KV_")).map((name) => name.slice(3)),
)

const readEntry = (bucket: string, key: string) =>
  Effect.map(storedMessage(`KV_${bucket}`, { last_by_subj: `$KV.${bucket}.${key}` }), (message) =>
    message === null || message.header.has("KV-Operation") || message.header.has("Nats-Marker-Reason")
      ? undefined
      : message,
  )

const kvRead = Tool.make({
  ...common,
  name: "nats_kv_read",
  description:
    "Read one key of a key-value bucket. Without key it lists the bucket's keys, and without bucket the buckets.",
  input: Schema.Struct({
    bucket: Field.optional(Name, "The bucket's name."),
    key: Field.optional(Key, "The key to read."),
    filter: Paging.filterInput,
    ...Paging.pageInput,
  }),
  output: Schema.Struct({
    entry: Schema.optionalKey(
      Schema.Struct({ key: Schema.String, revision: Schema.Int, time: Schema.String, ...messageFields }),
    ),
    names: Schema.optionalKey(Schema.Struct(Paging.pageOutput(Schema.String))),
  }),
  handler: Effect.fnUntraced(function* ({ bucket, key, filter, ...request }) {
    const pageOf = (names: ReadonlyArray<string>) =>
      Paging.paginate(
        Paging.containing(names, filter, String),
        request,
        ["kv", bucket, filter?.toLowerCase()],
        String,
      )
    if (bucket === undefined)
      return key === undefined
        ? { names: yield* pageOf(yield* bucketNames) }
        : yield* invalidArguments("bucket: required with key")
    const { state } = yield* Effect.catchIf(
      streamInfo(`KV_${bucket}`, key === undefined ? ">" : undefined),
      (error) => error.code === "not_found",
      () =>
        Effect.flatMap(bucketNames, (names) =>
          Effect.fail(unknownName("bucket", bucket, names, "Call without bucket to list the buckets.")),
        ),
    )
    if (key !== undefined) {
      const message = yield* readEntry(bucket, key)
      if (message === undefined)
        return yield* unknownName(
          `key in ${quote(bucket)} named`,
          key,
          [],
          "Call without key to list the keys.",
        )
      return {
        entry: {
          key,
          revision: message.seq,
          time: message.time.toISOString(),
          ...messageRow(message.data, undefined),
        },
      }
    }
    const page = yield* pageOf(
      Object.keys(state.subjects ?? {})
        .map((subject) => subject.slice(`$KV.${bucket}.`.length))
        .toSorted(Paging.byCodePoint),
    )
    // A deleted key keeps its subject, so `total_count` includes such keys and a page leaves them out.
    const items = yield* Effect.filter(page.items, (each) => Effect.map(readEntry(bucket, each), Boolean), {
      concurrency: 16,
    })
    return { names: { ...page, items, count: items.length } }
  }),
})

export const readTools = [readMessages, kvRead]
