// Mail and marks are stored under a mailbox's uid, not its name. So they are copied through a hidden
// mailbox with the same uid, whose one document says how far the copy has got.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Sqlite, StoreError } from "../../../toolkit/core.ts"
import type { Migration } from "../../../toolkit/State.ts"
import { lanes, type Mail, sizeOf } from "../rules/state.ts"
import { type Commit, hiddenPrefix, MailStore } from "./MailStore.ts"

const maxPerCommit = 400
const maxBytes = 4 * 1024 * 1024

/** This mark is deleted with the mailbox, so it tells a deleted copy from one that was never published. */
const migratedMark = "\0migrated"

const Progress = Schema.Struct({ source: Schema.String, nextId: Schema.Int, lastMark: Schema.String })
type Progress = typeof Progress.Type
const decodeProgress = Schema.decodeUnknownSync(Schema.fromJsonString(Progress))

export const emptyCommit = {
  expected: undefined,
  dropped: undefined,
  uid: undefined,
  sweepAt: null,
  documents: new Map(),
  added: [],
  removed: [],
  marks: new Map(),
} satisfies Omit<Commit, "name">

/** The next commit's mail, in id order across the lanes. */
const mailFrom = Effect.fnUntraced(function* (from: MailStore["Service"], uid: number, fromId: number) {
  const scans = yield* Effect.forEach(lanes, (lane) =>
    from.scan(uid, { lane, fromId, limit: maxPerCommit, maxBytes }),
  )
  // Past the end of any lane's scan, that lane may have more.
  const lastSafeId = Math.min(...scans.map((scan) => scan.at(-1)?.id ?? Infinity))
  const taken: Array<Mail> = []
  let bytes = 0
  for (const mail of scans
    .flat()
    .toSorted((a, b) => a.id - b.id)
    .slice(0, maxPerCommit)) {
    bytes += sizeOf(mail)
    if (mail.id > lastSafeId || (bytes > maxBytes && taken.length > 0)) break
    taken.push(mail)
  }
  return taken
})

export const makeStaging = ({ folder, store }: Migration<MailStore>) => {
  const { database, read } = Context.get(folder, Sqlite)
  const from = Context.get(folder, MailStore)
  const to = Context.get(store, MailStore)
  const marksAfter = database.prepare(
    "SELECT key, id, expires_at FROM mail_marks WHERE uid = ? AND key > ? ORDER BY key LIMIT ?",
  )
  const nameOf = (uid: number) => `${hiddenPrefix}${uid}`

  /** Nobody else writes a hidden mailbox, so a conflict is a busy server. */
  const commit = Effect.fnUntraced(function* (uid: number, change: Partial<Commit>) {
    for (let tries = 0; tries < 20; tries++) {
      const outcome = yield* to.commit({ ...emptyCommit, name: nameOf(uid), ...change })
      if (outcome !== "conflict") return outcome.revision
      yield* Effect.sleep("100 millis")
    }
    return yield* new StoreError({ message: "NATS keeps refusing the copy; migrate again to go on" })
  })

  /** Copies whatever is still missing of this revision of the folder's mailbox. */
  const fill = Effect.fnUntraced(function* (uid: number, source: string) {
    const staged = yield* to.load(nameOf(uid))
    let expected = staged?.revision
    let progress: Progress = { source, nextId: 0, lastMark: "" }
    const advance = Effect.fnUntraced(function* (moved: Partial<Progress>, change: Partial<Commit>) {
      progress = { ...progress, ...moved }
      const documents = new Map([["progress", JSON.stringify(progress)]])
      expected = yield* commit(uid, { ...change, uid, expected, documents })
    })
    if (staged !== undefined) {
      const earlier = yield* read(() => decodeProgress(staged.documents.get("progress")))
      if (earlier.source === source) progress = earlier
      // The folder has been in service since the interruption.
      else yield* advance({}, { dropped: uid })
    }

    while (true) {
      const added = yield* mailFrom(from, uid, progress.nextId)
      const last = added.at(-1)
      if (last === undefined) break
      yield* advance({ nextId: last.id + 1 }, { added })
    }
    while (true) {
      const rows = yield* read(() => marksAfter.all(uid, progress.lastMark, maxPerCommit))
      const marks = new Map(
        rows.map((row) => [
          String(row.key),
          { id: Number(row.id), expiresAt: row.expires_at === null ? null : Number(row.expires_at) },
        ]),
      )
      const isLast = rows.length < maxPerCommit
      if (isLast) marks.set(migratedMark, { id: 0, expiresAt: null })
      yield* advance({ lastMark: String(rows.at(-1)?.key ?? progress.lastMark) }, { marks })
      if (isLast) return
    }
  })

  /** Removes the hidden mailbox, and with `discard` what it copied too. */
  const close = Effect.fnUntraced(function* (uid: number, contents: "keep" | "discard") {
    const expected = yield* to.revision(nameOf(uid))
    if (expected !== undefined)
      yield* commit(uid, { expected, dropped: contents === "discard" ? uid : undefined })
  })

  return {
    fill,
    close,
    isIntact: (uid: number) => Effect.map(to.mark(uid, migratedMark), (mark) => mark !== undefined),
  }
}
