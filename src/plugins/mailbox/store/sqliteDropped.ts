// A deleted mailbox is gone at once. Its rows go a part at a time, so that a large one holds up no other call.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { Sqlite } from "../../../toolkit/core.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"

const maxRowsPerWrite = 1000

/** Takes the time, and the most rows to delete. */
export const deleteOldMarks =
  "DELETE FROM mail_marks WHERE (uid, key) IN (SELECT uid, key FROM mail_marks WHERE expires_at <= ? LIMIT ?)"
const maxBytesPerWrite = 4 * 1024 * 1024

export const makeDropped = Effect.fnUntraced(function* ({ database, read, write }: Sqlite["Service"]) {
  const sql = (text: string) => database.prepare(text)
  const someMail = sql(
    "SELECT rowid, length(payload) + coalesce(octet_length(header), 0) + coalesce(octet_length(tags), 0) AS size FROM mail WHERE uid = ? LIMIT ?",
  )
  const dropMail = sql("DELETE FROM mail WHERE rowid = ?")
  const dropMarks = sql(
    "DELETE FROM mail_marks WHERE (uid, key) IN (SELECT uid, key FROM mail_marks WHERE uid = ? LIMIT ?)",
  )
  const remember = sql("INSERT OR IGNORE INTO mail_dropped VALUES (?)")
  const forget = sql("DELETE FROM mail_dropped WHERE uid = ?")
  const nextDropped = sql("SELECT uid FROM mail_dropped LIMIT 1")
  const anyOldMark = sql("SELECT 1 FROM mail_marks WHERE expires_at <= ? LIMIT 1")
  const oldMarks = sql(deleteOldMarks)
  const hasWork = yield* Latch.make()

  /** Says whether that was the last of it. */
  const dropSome = (uid: number, maxRows: number, maxBytes: number) => {
    const rows = someMail.all(uid, maxRows)
    let bytes = 0
    for (const { rowid, size } of rows) {
      if (bytes >= maxBytes) return false
      dropMail.run(rowid as number)
      bytes += size as number
    }
    return rows.length < maxRows && dropMarks.run(uid, maxRows).changes < maxRows
  }

  const reclaim = Effect.gen(function* () {
    while (true) {
      const uid = yield* read(() => nextDropped.get()?.uid as number | undefined)
      if (uid === undefined) break
      yield* write(() => dropSome(uid, maxRowsPerWrite, maxBytesPerWrite) && forget.run(uid))
    }
    const now = yield* Clock.currentTimeMillis
    while (yield* read(() => anyOldMark.get(now))) yield* write(() => oldMarks.run(now, maxRowsPerWrite))
  })
  const whenNeeded = hasWork.await.pipe(Effect.andThen(hasWork.close), Effect.andThen(reclaim))
  yield* Jobs.start("remove the mail of deleted mailboxes", Effect.forever(whenNeeded))

  return {
    reclaim,
    /** Runs inside a write, which many commits may share, so it removes only a small mailbox itself. */
    drop: (uid: number) => {
      if (dropSome(uid, 50, 64 * 1024)) return
      remember.run(uid)
      // The job must not start inside this write.
      queueMicrotask(() => hasWork.openUnsafe())
    },
  }
})
