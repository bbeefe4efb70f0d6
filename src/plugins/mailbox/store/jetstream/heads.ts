// Each mailbox has a head record with its documents. A commit replaces the head, on condition that it is
// still the one that was read, in one atomic batch with the new mail and marks.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { JetStream, StoreError, type UnreadableReport } from "../../../../toolkit/core.ts"
import type { Commit } from "../MailStore.ts"
import { mailboxPlace } from "../unreadable.ts"
import { WeightedCache } from "../WeightedCache.ts"
import { type Apart, ApartRecord, makeApartReader, placeDocuments } from "./apart.ts"
import { makeCommitter, maxBatchMessages } from "./committer.ts"
import { makeContention } from "./contention.ts"
import type { Log } from "./log.ts"
import { packMarks } from "./marks.ts"
import type { Records } from "./records.ts"
import { toToken } from "./subjects.ts"
import { packSweepMarker, sweepMinuteOf } from "./sweeps.ts"

const HeadRecord = Schema.Struct({
  /** 2 if some documents are stored `apart`. */
  format: Schema.Literals([1, 2]),
  apart: Schema.optionalKey(ApartRecord),
  /** Null once the mailbox is deleted. */
  documents: Schema.NullOr(Schema.Record(Schema.String, Schema.String)),
  sweepMinute: Schema.NullOr(Schema.Int),
  /** A batch can't delete, so the head lists what its commit removed, and any reader can finish the job. */
  erasing: Schema.Array(Schema.Int),
  dropping: Schema.NullOr(Schema.Int),
})
type HeadRecord = typeof HeadRecord.Type

/** A mailbox with no documents can't be read, but has a revision by which to delete it. */
const unreadableHead: HeadRecord = {
  format: 1,
  documents: {},
  sweepMinute: null,
  erasing: [],
  dropping: null,
}

interface Head {
  readonly seq: number
  readonly record: HeadRecord
  readonly apart: Apart
}

const maxCachedCharacters = 32_000_000

const maxReads = 50
/** The messages of a batch that are kept free for the head and a sweep marker. */
const roomForHead = 100
const noneApart: Apart = new Map()

export const documentsOf = ({ record, apart }: Head) => {
  const documents = new Map(Object.entries(record.documents ?? {}))
  for (const [key, { text }] of apart) documents.set(key, text)
  return documents
}

const weightOf = ({ record, apart }: Head) =>
  Object.values(record.documents ?? {}).reduce((sum, text) => sum + text.length, 10_000) +
  apart.values().reduce((sum, { text }) => sum + text.length, 0)

const revisionOf = (head: Head | undefined) => (head?.record.documents ? String(head.seq) : undefined)

/** The head that a commit leaves, and the messages of its mail and of its large documents. */
const nextHead = (records: Records, log: Log, head: Head | undefined, change: Commit) => {
  const { uid, added, marks } = change
  const rest = {
    sweepMinute: change.sweepAt === null ? null : sweepMinuteOf(change.sweepAt),
    erasing: change.removed.flatMap(log.seqsOf),
    dropping: change.dropped ?? null,
  }
  if (uid === undefined)
    return {
      record: { format: 1, documents: null, ...rest } satisfies HeadRecord,
      apart: noneApart,
      messages: [],
    }
  const kept = change.dropped === undefined ? head : undefined
  const before = { inline: kept?.record.documents ?? {}, apart: kept?.apart ?? noneApart }
  const mail = added.flatMap((each) => log.pack(uid, each))
  const room = maxBatchMessages - roomForHead - mail.length - marks.size
  const { inline, apart, messages } = placeDocuments(records, uid, before, change.documents, room)
  const digests = Object.fromEntries(apart.entries().map(([key, { digest }]) => [key, digest]))
  const record: HeadRecord =
    apart.size === 0
      ? { format: 1, documents: inline, ...rest }
      : { format: 2, documents: inline, apart: { uid, digests }, ...rest }
  return { record, apart, messages: [...mail, ...messages] }
}

const finishRemovals = Effect.fnUntraced(function* (records: Records, { erasing, dropping }: HeadRecord) {
  yield* records.erase(erasing)
  if (dropping === null) return
  yield* records.purge(records.subject(`*.${dropping}.>`))
  yield* records.purge(records.subject(`part.message.${dropping}.>`))
})

const headSubject = (records: Records, name: string) => records.subject(`head.${toToken(name)}`)

/** Gives the function that reads a head with its large documents, unless they are `known`. It changes nothing. */
export const makeHeadReader = (records: Records) => {
  const readRecord = records.reader(HeadRecord, () => unreadableHead)
  const readApart = makeApartReader(records)

  return Effect.fnUntraced(function* (
    name: string,
    known: Apart = noneApart,
  ): Effect.fn.Return<Head | undefined, StoreError> {
    let incompleteSeq: number | undefined
    // Another replica may replace a large document after the head was read. If none has, that document is damaged.
    for (let reads = 0; reads < maxReads; reads++) {
      const found = yield* readRecord({ last_by_subj: headSubject(records, name) })
      if (found === undefined) return undefined
      const { seq, meta: record } = found
      if (seq === incompleteSeq) return { seq, record: { ...record, documents: {} }, apart: noneApart }
      known = record.apart ? yield* readApart(record.apart, known) : noneApart
      if (known.size === Object.keys(record.apart?.digests ?? {}).length) return { seq, record, apart: known }
      incompleteSeq = seq
    }
    return yield* new StoreError({ message: "other replicas keep changing the mailbox" })
  })
}

export const makeHeads = Effect.fnUntraced(function* (records: Records, log: Log, report: UnreadableReport) {
  const clock = yield* Clock.Clock
  const write = yield* makeCommitter(yield* JetStream)
  const contention = yield* makeContention
  const cache = new WeightedCache<string, Head>(maxCachedCharacters)
  const readHead = makeHeadReader(records)
  const read = Effect.fnUntraced(function* (name: string) {
    const head = yield* readHead(name, cache.get(name)?.apart)
    if (head === undefined) return undefined
    if (head.seq !== cache.get(name)?.seq) yield* finishRemovals(records, head.record)
    cache.set(name, head, weightOf(head))
    return head
  })

  /** The batch ends with the head, which takes `headSpan` messages. */
  const packBatch = (
    head: Head | undefined,
    { record, messages: content }: ReturnType<typeof nextHead>,
    { name, uid, marks }: Commit,
  ) => {
    const headMessages = records.pack(headSubject(records, name), record, undefined, {
      "Nats-Expected-Last-Subject-Sequence": String(head?.seq ?? 0),
      ...(uid === undefined && { "Nats-TTL": "10s" }),
    })
    const messages = [...content]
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

    const next = nextHead(records, log, head, change)
    const { record, apart } = next
    const { messages, headSpan } = packBatch(head, next, change)
    const lastSeq = yield* write(messages, contention.isContended(name))
    if (lastSeq === "conflict") {
      contention.announceLoss(name)
      return "conflict"
    }
    yield* finishRemovals(records, record)
    const written = { seq: lastSeq - headSpan + 1, record, apart }
    cache.set(name, written, weightOf(written))
    return { revision: revisionOf(written) }
  }, Effect.uninterruptible)

  return {
    commit,
    revision: (name: string) => Effect.map(read(name), revisionOf),
    load: (name: string) =>
      Effect.map(read(name), (head) =>
        head?.record.documents
          ? {
              revision: String(head.seq),
              documents: documentsOf(head),
              uid: head.record.apart?.uid,
              reportUnreadable: () => report(mailboxPlace(name)),
            }
          : undefined,
      ),
  }
})
