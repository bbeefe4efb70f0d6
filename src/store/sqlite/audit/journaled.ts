// The service's audit store. A group that writes wait for goes into the journal, and into the database a moment later.
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { Settings } from "../../../config/Settings.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { type AuditGroup, AuditStore, type Lane } from "../../AuditStore.ts"
import { Sqlite } from "../Sqlite.ts"
import { type Frame, journalBytes, type JournalFile, openJournal } from "./journalFile.ts"
import { rowOf, storedSequence } from "./rows.ts"
import { type AuditTable, makeAuditTable } from "./table.ts"

const maxWait = "250 millis"
/** In characters of JSON. A row of about this size costs each of its records little. */
const rowLength = 64 * 1024
/** A character takes up to three bytes, and the ring's end may go unused, so this keeps every waiting frame whole. */
const maxWaitingLength = journalBytes / 8
/** A frame's sequence, checksum and so on. */
const headerLength = 64

const journaled = Effect.fnUntraced(function* (table: AuditTable, journal: JournalFile) {
  const { database, read } = yield* Sqlite
  let sequence = yield* read(() => storedSequence(database))
  /** The frames that the database is not known to have. */
  const waiting: Array<Frame> = []
  let waitingLength = 0
  /** Set while the journal lacks one of those, or the database refuses them. Writes then wait for the database. */
  let isBypassed = false
  const hasWaiting = yield* Latch.make()
  const hasRow = yield* Latch.make()

  const forgetUpTo = (stored: number) => {
    const count = waiting.findLastIndex((frame) => frame.sequence <= stored) + 1
    for (const { json } of waiting.splice(0, count)) waitingLength -= json.length + headerLength
    if (waitingLength < rowLength) hasRow.closeUnsafe()
    if (waiting.length > 0) return
    hasWaiting.closeUnsafe()
    isBypassed = false
  }

  const drain = Effect.suspend(() => {
    const [frames, last] = [waiting.slice(), sequence]
    if (frames.length === 0) return Effect.sync(() => forgetUpTo(last))
    return table.storeFrames(frames).pipe(
      Effect.map(() => forgetUpTo(last)),
      Effect.tapError(() => Effect.sync(() => (isBypassed = true))),
    )
  })
  yield* Effect.addFinalizer(() => Effect.ignore(drain))
  const due = Effect.andThen(hasWaiting.await, Effect.timeoutOption(hasRow.await, maxWait))
  yield* Jobs.start("store the audit journal", Effect.forever(Effect.andThen(due, drain)))

  const append = (lane: Lane, group: AuditGroup) =>
    Effect.suspend(() => {
      const row = rowOf(lane, group)
      const length = row.json.length + headerLength
      // A lane's order is kept, since an outcome must follow its record.
      if (isBypassed || waitingLength + length > maxWaitingLength)
        return Effect.andThen(drain, table.storeRow(row))
      const frame = { ...row, sequence: ++sequence }
      waiting.push(frame)
      waitingLength += length
      hasWaiting.openUnsafe()
      if (waitingLength >= rowLength) hasRow.openUnsafe()
      return Effect.try(() => journal.write(frame)).pipe(
        Effect.andThen(journal.sync),
        Effect.catch(() => {
          isBypassed = true
          return drain
        }),
      )
    })

  return AuditStore.of({
    // Nothing waits for most reads, and management's records are few.
    append: (lane, group) =>
      lane === "write" || lane === "administrator" ? append(lane, group) : table.store.append(lane, group),
    newestFirst: Stream.unwrap(Effect.as(drain, table.store.newestFirst)),
    applyRetention: table.store.applyRetention,
  })
})

/** Only for the process that holds the data folder's lock. On a disk with no room for the journal, it does without. */
export const layer = Layer.effect(
  AuditStore,
  Effect.gen(function* () {
    const { data_dir } = yield* Settings
    const table = yield* makeAuditTable
    return yield* table.recoverJournal.pipe(
      Effect.andThen(openJournal(data_dir)),
      Effect.flatMap((journal) => journaled(table, journal)),
      Effect.catch(({ message }) =>
        Effect.as(Effect.logWarning(`writes are slower without the audit journal: ${message}`), table.store),
      ),
    )
  }),
)
