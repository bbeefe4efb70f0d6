// Each mailbox has a head record with its documents. A commit replaces the head, on condition that it is
// still the one that was read, in one atomic batch with the new mail and marks.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { JetStream } from "../../../../toolkit/core.ts"
import type { Commit } from "../MailStore.ts"
import { WeightedCache } from "../WeightedCache.ts"
import { makeCommitter, maxBatchMessages } from "./committer.ts"
import { makeContention } from "./contention.ts"
import type { Log } from "./log.ts"
import { packMarks } from "./marks.ts"
import type { Records } from "./records.ts"
import { toToken } from "./subjects.ts"
import { packSweepMarker, sweepMinuteOf } from "./sweeps.ts"

const HeadRecord = Schema.Struct({
  format: Schema.Literal(1),
  /** Null once the mailbox is deleted. */
  documents: Schema.NullOr(Schema.Record(Schema.String, Schema.String)),
  sweepMinute: Schema.NullOr(Schema.Int),
  /** A batch can't delete, so the head lists what its commit removed, and any reader can finish the job. */
  erasing: Schema.Array(Schema.Int),
  dropping: Schema.NullOr(Schema.Int),
})
type HeadRecord = typeof HeadRecord.Type

interface Head {
  readonly seq: number
  readonly record: HeadRecord
}

const maxCachedCharacters = 32_000_000

const weightOf = ({ record }: Head) =>
  Object.values(record.documents ?? {}).reduce((sum, text) => sum + text.length, 10_000)

const revisionOf = (head: Head | undefined) => (head?.record.documents ? String(head.seq) : undefined)

const nextRecord = (log: Log, head: Head | undefined, change: Commit): HeadRecord => {
  const documents = { ...(change.dropped === undefined && head?.record.documents) }
  for (const [key, value] of change.documents) {
    if (value === null) delete documents[key]
    else documents[key] = value
  }
  return {
    format: 1,
    documents: change.uid === undefined ? null : documents,
    sweepMinute: change.sweepAt === null ? null : sweepMinuteOf(change.sweepAt),
    erasing: change.removed.flatMap(log.seqsOf),
    dropping: change.dropped ?? null,
  }
}

const finishRemovals = Effect.fnUntraced(function* (records: Records, { erasing, dropping }: HeadRecord) {
  yield* records.erase(erasing)
  if (dropping === null) return
  yield* records.purge(records.subject(`*.${dropping}.>`))
  yield* records.purge(records.subject(`part.message.${dropping}.>`))
})

export const makeHeads = Effect.fnUntraced(function* (records: Records, log: Log) {
  const clock = yield* Clock.Clock
  const write = yield* makeCommitter(yield* JetStream)
  const contention = yield* makeContention
  const readRecord = records.reader(HeadRecord)
  const cache = new WeightedCache<string, Head>(maxCachedCharacters)
  const headSubject = (name: string) => records.subject(`head.${toToken(name)}`)

  const read = Effect.fnUntraced(function* (name: string) {
    const found = yield* readRecord({ last_by_subj: headSubject(name) })
    if (found === undefined) return undefined
    if (found.seq !== cache.get(name)?.seq) yield* finishRemovals(records, found.meta)
    const head = { seq: found.seq, record: found.meta }
    cache.set(name, head, weightOf(head))
    return head
  })

  /** The batch ends with the head, which takes `headSpan` messages. */
  const packBatch = (head: Head | undefined, record: HeadRecord, { name, uid, added, marks }: Commit) => {
    const headMessages = records.pack(headSubject(name), record, undefined, {
      "Nats-Expected-Last-Subject-Sequence": String(head?.seq ?? 0),
      ...(uid === undefined && { "Nats-TTL": "10s" }),
    })
    const messages = uid === undefined ? [] : added.flatMap((mail) => log.pack(uid, mail))
    if (record.sweepMinute !== null && record.sweepMinute !== head?.record.sweepMinute)
      messages.push(...packSweepMarker(records, name, record.sweepMinute))
    const room = maxBatchMessages - messages.length - headMessages.length
    if (uid !== undefined)
      messages.push(...packMarks(records, uid, marks, clock.currentTimeMillisUnsafe(), room))
    return { messages: [...messages, ...headMessages], headSpan: headMessages.length }
  }

  const commit = Effect.fnUntraced(function* (change: Commit) {
    const { name, expected } = change
    yield* contention.letLoserGoFirst(name)
    const cached = cache.get(name)
    const head = expected !== undefined && revisionOf(cached) === expected ? cached : yield* read(name)
    if (revisionOf(head) !== expected) return "conflict"

    const record = nextRecord(log, head, change)
    const { messages, headSpan } = packBatch(head, record, change)
    const lastSeq = yield* write(messages, contention.isContended(name))
    if (lastSeq === "conflict") {
      contention.announceLoss(name)
      return "conflict"
    }
    yield* finishRemovals(records, record)
    const written = { seq: lastSeq - headSpan + 1, record }
    cache.set(name, written, weightOf(written))
    return { revision: revisionOf(written) }
  }, Effect.uninterruptible)

  return {
    commit,
    revision: (name: string) => Effect.map(read(name), revisionOf),
    load: (name: string) =>
      Effect.map(read(name), (head) =>
        head?.record.documents
          ? { revision: String(head.seq), documents: new Map(Object.entries(head.record.documents)) }
          : undefined,
      ),
  }
})
