// All mailboxes share one stream. Each has a head record with its documents; a commit replaces the head,
// on condition that it is still the one that was read, in one atomic batch with the new mail and marks.
import { hash } from "node:crypto"
import { setTimeout as sleep } from "node:timers/promises"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { JetStream } from "../../../../toolkit/core.ts"
import { type Commit, hiddenPrefix, MailStore } from "../MailStore.ts"
import { boundedMap } from "./boundedMap.ts"
import { makeCommitter, mostInBatch } from "./committer.ts"
import { makeLog } from "./log.ts"
import { makeRecords } from "./records.ts"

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

const MarkRecord = Schema.NullOr(Schema.Struct({ id: Schema.Int, expiresAt: Schema.NullOr(Schema.Int) }))

const minuteMs = 60_000
const giveWayMs = 4
const contendedForMs = 1000

// An address never holds a dash, and a subject's token can't hold a dot.
const toToken = (name: string) => (/^[a-z0-9.]+$/.test(name) ? name.replaceAll(".", "-") : "_")
const nameIn = (subject: string) => subject.slice(subject.lastIndexOf(".") + 1).replaceAll("-", ".")

export const layerJetStream = Layer.effect(
  MailStore,
  Effect.gen(function* () {
    const jetStream = yield* JetStream
    const { connection } = jetStream
    const clock = yield* Clock.Clock
    const subject = (rest: string) => jetStream.subject(`mail.${rest}`)
    const stream = yield* jetStream.ensureStream("mail", {
      subjects: [subject(">")],
      max_msgs_per_subject: 1,
      allow_atomic: true,
      allow_msg_ttl: true,
      // The server announces each commit itself, so the news doesn't depend on the writer staying alive.
      republish: {
        src: subject("head.*"),
        dest: jetStream.subject("changed.{{wildcard(1)}}"),
        headers_only: true,
      },
    })
    const records = makeRecords(jetStream, stream)
    const log = makeLog(records, subject)
    const write = yield* makeCommitter(jetStream)
    const readHeadRecord = records.reader(HeadRecord)
    const readMark = records.reader(MarkRecord)
    const heads = boundedMap<string, { readonly seq: number; readonly record: HeadRecord }>(1000)
    const contention = boundedMap<string, { readonly at: number; owed: boolean }>(1000)

    const listen = (filter: string, onMessage: (subject: string) => void) =>
      Effect.acquireRelease(
        Effect.sync(() =>
          connection.subscribe(filter, { callback: (_, message) => onMessage(message.subject) }),
        ),
        (subscription) => Effect.sync(() => subscription.unsubscribe()),
      )

    // The winner of a race needs one round trip for its next commit and the loser two, so the loser
    // would never get in. It says so, and the others hold back once.
    const losses = new Set<string>()
    yield* listen(jetStream.subject("contended.*"), (heard) => {
      contention.set(nameIn(heard), { at: performance.now(), owed: !losses.delete(nameIn(heard)) })
    })

    const markSubject = (uid: number, key: string) =>
      subject(`mark.${uid}.${hash("sha256", key, "base64url")}`)

    const finishRemovals = Effect.fnUntraced(function* ({ erasing, dropping }: HeadRecord) {
      yield* records.erase(erasing)
      if (dropping !== null)
        yield* Effect.andThen(
          records.purge(subject(`*.${dropping}.>`)),
          records.purge(subject(`part.message.${dropping}.>`)),
        )
    })

    const readHead = Effect.fnUntraced(function* (name: string) {
      const found = yield* readHeadRecord({ last_by_subj: subject(`head.${toToken(name)}`) })
      if (found === undefined) return undefined
      if (found.seq !== heads.get(name)?.seq) yield* finishRemovals(found.meta)
      const head = { seq: found.seq, record: found.meta }
      heads.set(name, head)
      return head
    })

    const revisionOf = (head: ReturnType<typeof heads.get>) =>
      head?.record.documents ? String(head.seq) : undefined

    const commit = Effect.fnUntraced(function* ({ name, expected, dropped, uid, ...change }: Commit) {
      const token = toToken(name)
      const rivalry = contention.get(name)
      if (rivalry?.owed) {
        rivalry.owed = false
        // Real time: this is about the network, not about the mailbox's clock.
        yield* Effect.promise(() => sleep(giveWayMs))
      }
      const cached = heads.get(name)
      const head = expected !== undefined && revisionOf(cached) === expected ? cached : yield* readHead(name)
      if (revisionOf(head) !== expected) return "conflict"

      const documents = { ...(dropped === undefined && head?.record.documents) }
      for (const [key, value] of change.documents) {
        if (value === null) delete documents[key]
        else documents[key] = value
      }
      const sweepMinute = change.sweepAt === null ? null : Math.ceil(change.sweepAt / minuteMs)
      const record: HeadRecord = {
        format: 1,
        documents: uid === undefined ? null : documents,
        sweepMinute,
        erasing: change.removed.flatMap(log.seqsOf),
        dropping: dropped ?? null,
      }
      const conditions = {
        "Nats-Expected-Last-Subject-Sequence": String(head?.seq ?? 0),
        ...(uid === undefined && { "Nats-TTL": "10s" }),
      }
      const headMessages = records.pack(subject(`head.${token}`), record, undefined, conditions)

      const messages = uid === undefined ? [] : change.added.flatMap((mail) => log.pack(uid, mail))
      if (sweepMinute !== null && sweepMinute !== head?.record.sweepMinute)
        messages.push(...records.pack(subject(`sweep.m${sweepMinute}.${token}`), null))
      const now = clock.currentTimeMillisUnsafe()
      // A mark that there is no room to clear points at mail that is gone, which is harmless.
      for (const [key, mark] of [...change.marks].toSorted(
        ([, a], [, b]) => Number(a === null) - Number(b === null),
      )) {
        if (uid === undefined || (mark === null && messages.length + headMessages.length >= mostInBatch))
          break
        const seconds =
          mark === null ? 1 : mark.expiresAt && Math.max(1, Math.ceil((mark.expiresAt - now) / 1000))
        messages.push(
          ...records.pack(
            markSubject(uid, key),
            mark,
            undefined,
            seconds ? { "Nats-TTL": `${seconds}s` } : undefined,
          ),
        )
      }

      const last = yield* write(
        [...messages, ...headMessages],
        performance.now() - (rivalry?.at ?? -Infinity) < contendedForMs,
      )
      if (last === "conflict") {
        losses.add(name)
        connection.publish(jetStream.subject(`contended.${token}`))
        return last
      }
      yield* finishRemovals(record)
      const written = { seq: last - headMessages.length + 1, record }
      heads.set(name, written)
      return { revision: revisionOf(written) }
    })

    // Markers go only at the next call, when their sweep is over, so that a crash in between loses none.
    let swept = new Set<number>()
    const namesToSweep = Effect.fnUntraced(function* (now: number) {
      yield* Effect.forEach(swept, (minute) => records.purge(subject(`sweep.m${minute}.*`)), {
        discard: true,
      })
      const minuteOf = (marker: string) => Number(marker.split(".").at(-2)?.slice(1))
      const due = (yield* records.subjects(subject("sweep.*.*"))).filter(
        (marker) => minuteOf(marker) * minuteMs <= now,
      )
      swept = new Set(due.map(minuteOf))
      return [...new Set(due.map(nameIn))]
    })

    return {
      load: (name) =>
        Effect.map(readHead(name), (head) =>
          head?.record.documents
            ? { revision: String(head.seq), documents: new Map(Object.entries(head.record.documents)) }
            : undefined,
        ),
      revision: (name) => Effect.map(readHead(name), revisionOf),
      commit: (change) => Effect.uninterruptible(commit(change)),
      scan: log.scan,
      get: log.get,
      countFrom: log.countFrom,
      expired: log.expired,
      mark: (uid, key) =>
        Effect.map(readMark({ last_by_subj: markSubject(uid, key) }), (found) => found?.meta ?? undefined),
      names: Effect.map(records.subjects(subject("head.*")), (subjects) =>
        subjects
          .map(nameIn)
          .filter((name) => !name.startsWith(hiddenPrefix))
          .toSorted(),
      ),
      namesToSweep,
      watch: Effect.fnUntraced(function* (name, onChange) {
        yield* listen(jetStream.subject(`changed.${toToken(name)}`), onChange)
        // Announcements made meanwhile were missed.
        yield* Effect.acquireRelease(
          Effect.sync(() => jetStream.onStatus("reconnect", onChange)),
          (stop) => Effect.sync(stop),
        )
        yield* jetStream.attempt(() => connection.flush())
      }),
    }
  }),
)
