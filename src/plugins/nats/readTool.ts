// Reads by sequence number and creates no consumer, so it consumes nothing and leaves nothing behind.
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../lib/schema/Field.ts"
import { Batch } from "../../toolkit/Batch.ts"
import type { Caller } from "../../toolkit/Caller.ts"
import * as Collect from "../../toolkit/Collect.ts"
import * as Payload from "../../toolkit/Payload.ts"
import * as Time from "../../toolkit/Time.ts"
import * as Tool from "../../toolkit/Tool.ts"
import { invalidArguments, ToolError } from "../../toolkit/ToolError.ts"
import { streamFor, type StreamView } from "./confinement/streams.ts"
import { copyWarning } from "./copyWarning.ts"
import { streamField } from "./lookup.ts"
import { fitAlone, messageFields, messageRow, type Part, storedHeadersOf } from "./messageRow.ts"
import { allowedParts, touchesStream } from "./namespace.ts"
import { Nats } from "./Nats.ts"
import { type StoredMessage, storedMessage, storedMessages } from "./storedMessages.ts"
import { SubjectFilter } from "./subjects.ts"
import { clusterField, onSystem } from "./Systems.ts"

/** Messages on system subjects are not shown. A call gives up after this many, since a stream may hold nothing else. */
const maxSkipped = 1000
const maxReadAhead = 32

/** Reads the next match from each of `count` consecutive sequence numbers at once, so that no match between them is missed. */
const nextMatches = (stream: string, filters: ReadonlyArray<string>, from: number, count: number) => {
  const selectors = Arr.range(from, from + count - 1).flatMap((seq) =>
    filters.map((next_by_subj) => ({ seq, next_by_subj })),
  )
  const earliestOf = (answers: ReadonlyArray<StoredMessage | null>) =>
    answers
      .filter((message) => message !== null)
      .toSorted((a, b) => a.seq - b.seq)
      .slice(0, 1)
  return Effect.map(storedMessages(stream, selectors), (answers) =>
    Arr.dedupeAdjacentWith(
      Arr.chunksOf(answers, filters.length).flatMap(earliestOf),
      (a, b) => a.seq === b.seq,
    ),
  )
}

/** How many messages of the stream's mean size a reply has room for, so that one round trip fetches a page of them. */
const likelyToFit = ({ bytes, messages }: StreamView["state"], maxBytes: number) =>
  Math.min(maxReadAhead, Math.ceil((maxBytes * messages) / (2 * bytes)) || 1)

/** Finds the first sequence number stored at or after `time`, by binary search. */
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
  ...Payload.nextOffsetOutput,
})

const storedRow = (caller: Caller, message: StoredMessage, part: Part): typeof StoredRow.Type => ({
  seq: message.seq,
  time: message.time.toISOString(),
  subject: message.subject,
  ...messageRow(caller, message.data, storedHeadersOf(message), part),
})

/** The rest of one message. No other may stand in for it, since the offset is its own. */
const readRest = Effect.fnUntraced(function* (
  caller: Caller,
  stream: string,
  filters: ReadonlyArray<string>,
  seq: number,
  part: Part,
) {
  const [message] = yield* nextMatches(stream, filters, seq, 1)
  if (message?.seq === seq && !(yield* Nats).isHidden(message.subject)) {
    yield* Payload.checkOffset(message.data.length, part.payload_offset)
    return fitAlone(storedRow(caller, message, part), part)
  }
  return yield* new ToolError({
    code: "not_found",
    message: `${stream} has no matching message with seq ${seq}`,
    suggestions: ["With payload_offset, give the truncated message's seq as from_seq."],
  })
})

/** The name alone doesn't make a bucket. A mirror has no subjects of its own. */
const refuseBucket = ({ config: { name, subjects = [] } }: StreamView) => {
  if (name.startsWith("KV_") && subjects.every((subject) => subject.startsWith("$KV.")))
    return Effect.fail(invalidArguments(`${name} is a bucket`, "Read a key-value bucket with nats_kv_read."))
  if (name.startsWith("OBJ_") && subjects.every((subject) => subject.startsWith("$O.")))
    return Effect.fail(invalidArguments(`${name} is an object store`, "These tools don't read objects."))
  return Effect.void
}

const transformsSubjects = ({ config }: StreamView) =>
  config.subject_transform !== undefined ||
  [config.mirror, ...(config.sources ?? [])].some((source) =>
    source?.subject_transforms?.some(({ dest }) => dest),
  )

/** Why a page may hold less than the caller expects. */
const warningOf = (view: StreamView, page: { readonly skipped: number; readonly matchesNothing: boolean }) =>
  [
    copyWarning(view),
    page.skipped > 0 && `${page.skipped} messages on system subjects are not shown.`,
    page.matchesNothing &&
      transformsSubjects(view) &&
      "This stream stores messages under other subjects than they were published to. Read without subject to see them.",
  ]
    .filter(Boolean)
    .join(" ")

export const readMessages = Tool.make({
  scope: "publish",
  access: "read",
  name: "nats_read_messages",
  description:
    "Read a JetStream stream's stored messages, oldest first. It consumes nothing, even on a work queue.",
  input: Schema.Struct({
    cluster: clusterField,
    stream: streamField,
    subject: Field.withDefault(SubjectFilter, ">", "Only subjects that match this."),
    from_seq: Field.optional(Field.positiveInt, "Start here, such as at the last reply's next_seq."),
    since: Field.optional(Time.argument(), "Start at this RFC 3339 time."),
    limit: Field.withDefault(Field.intBetween(1, 100), 10, "The most to return."),
    max_bytes: Collect.maxBytesField,
    payload_offset: Payload.offsetField,
  }).check(
    Schema.makeFilter(
      ({ from_seq, payload_offset }) =>
        !payload_offset || from_seq !== undefined || "payload_offset needs the message's seq as from_seq",
    ),
  ),
  output: Schema.Struct({
    messages: Schema.Array(StoredRow),
    next_seq: Schema.NullOr(Schema.Int),
    last_seq: Schema.Int,
    warning: Schema.optionalKey(Schema.String),
  }),
  touches: {
    ...touchesStream,
    // A filter that is partly allowed is narrowed. Only one that is wholly outside is refused.
    lookUp: ({ subject }, { caller }) =>
      Effect.succeed(allowedParts(caller, [subject]).length > 0 ? [] : [subject]),
  },
  handler: onSystem(
    Effect.fnUntraced(function* (
      { stream, subject, from_seq = 1, since, limit, max_bytes, payload_offset },
      { caller },
    ) {
      const nats = yield* Nats
      const view = yield* streamFor(caller, stream)
      const { state } = view
      const filters = allowedParts(caller, [subject])
      yield* refuseBucket(view)
      const pageOf = (messages: ReadonlyArray<typeof StoredRow.Type>, next: number) => ({
        messages,
        next_seq: next <= state.last_seq ? next : null,
        last_seq: state.last_seq,
      })
      if (payload_offset)
        return pageOf(
          [yield* readRest(caller, stream, filters, from_seq, { max_bytes, payload_offset })],
          from_seq + 1,
        )
      const batch = new Batch<typeof StoredRow.Type>(
        limit,
        max_bytes - Payload.envelopeBytes,
        Payload.cutMessageToFit,
      )
      let seq = Math.max(
        from_seq,
        state.first_seq,
        since === undefined ? 1 : yield* seqAtTime(stream, state.first_seq, state.last_seq, since),
      )
      let skipped = 0
      let readAhead = filters.includes(">") ? likelyToFit(state, max_bytes) : 1
      while (batch.full === undefined && seq <= state.last_seq && skipped < maxSkipped) {
        const found = yield* nextMatches(stream, filters, seq, Math.min(readAhead, limit - batch.rows.length))
        if (found.length === 0) seq = Infinity
        // Reading ahead pays only while the matches lie close together.
        readAhead = found.length === readAhead ? Math.min(2 * readAhead, maxReadAhead) : 1
        for (const message of found) {
          // A removal between two answers can put them out of order.
          if (batch.full !== undefined || message.seq < seq) continue
          const isHidden = nats.isHidden(message.subject)
          if (isHidden) skipped++
          const taken = isHidden || batch.add(storedRow(caller, message, { max_bytes }))
          // A message that doesn't fit is the first of the next call.
          seq = taken ? message.seq + 1 : message.seq
        }
      }
      const warning = warningOf(view, { skipped, matchesNothing: batch.rows.length === 0 && subject !== ">" })
      return { ...pageOf(batch.rows, seq), ...(warning && { warning }) }
    }),
  ),
})
