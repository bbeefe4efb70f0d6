// The service's audit store. A group that writes wait for goes into the journal, and into the database a moment later.
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import { sumAll } from "effect/Number"
import * as Stream from "effect/Stream"
import { Settings } from "../../../config/Settings.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { type AuditGroup, AuditStore, decodeGroup, type Lane } from "../../AuditStore.ts"
import { Sqlite } from "../Sqlite.ts"
import { type Frame, journalBytes, type JournalFile, openJournal } from "./journalFile.ts"
import { missingFrames, type Row, rowOf, storedSequence } from "./rows.ts"
import { type AuditTable, makeAuditTable } from "./table.ts"

const maxWait = "250 millis"
/** In characters of JSON. A row of about this size costs each of its records little. */
const rowLength = 64 * 1024
/** A character takes up to three bytes, and the ring's end may go unused, so this keeps every waiting frame whole. */
const maxWaitingLength = journalBytes / 8
/** A frame's sequence, checksum and so on. */
const headerLength = 64

const lengthOf = ({ json }: Row) => json.length + headerLength

/** Without a journal, writes wait for the database. `leftOver` are frames from before the start that it has yet to take. */
const journaled = Effect.fnUntraced(function* (
  table: AuditTable,
  journal: JournalFile | undefined,
  leftOver: ReadonlyArray<Frame>,
) {
  const { database, read } = yield* Sqlite
  /** The frames that the database is not known to have. */
  const waiting = [...leftOver]
  let sequence = waiting.at(-1)?.sequence ?? (yield* read(() => storedSequence(database)))
  let waitingLength = sumAll(waiting.map(lengthOf))
  /** Set while the journal lacks one of those, or the database refuses them. Writes then wait for the database. */
  let isBypassed = false
  const hasWaiting = yield* Latch.make(waiting.length > 0)
  const hasRow = yield* Latch.make()

  const forgetUpTo = (stored: number) => {
    const count = waiting.findLastIndex((frame) => frame.sequence <= stored) + 1
    waitingLength -= sumAll(waiting.splice(0, count).map(lengthOf))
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
      const length = lengthOf(row)
      // A lane's order is kept, since an outcome must follow its record.
      if (journal === undefined || isBypassed || waitingLength + length > maxWaitingLength)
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

  // A full disk must not keep the log from being read.
  const tryToDrain = Effect.ignore(drain)
  const unstoredGroups = Effect.andThen(
    tryToDrain,
    read(() => missingFrames(database, waiting).map(({ json }) => decodeGroup(json, constVoid))),
  )

  return AuditStore.of({
    // Nothing waits for most reads, and management's records are few. They still come after earlier writes.
    append: (lane, group) =>
      lane === "write" || lane === "administrator"
        ? append(lane, group)
        : Effect.andThen(tryToDrain, table.store.append(lane, group)),
    newestFirst: Stream.unwrap(
      Effect.map(unstoredGroups, (groups) =>
        Stream.concat(Stream.fromIterable(groups.toReversed()), table.store.newestFirst),
      ),
    ),
    applyRetention: table.store.applyRetention,
  })
})

/** Only for the process that holds the data folder's lock. On a disk with no room for the journal, it does without. */
export const layer = Layer.effect(
  AuditStore,
  Effect.gen(function* () {
    const { data_dir } = yield* Settings
    const table = yield* makeAuditTable
    const leftOver = yield* table.leftInJournal
    const recovered = leftOver.length > 0 ? table.storeFrames(leftOver) : Effect.void
    // Opening the journal blanks it, so the database must have all of it first.
    const journal = yield* Effect.catch(Effect.andThen(recovered, openJournal(data_dir)), ({ message }) =>
      Effect.as(Effect.logWarning(`writes are slower without the audit journal: ${message}`), undefined),
    )
    return yield* journaled(table, journal, journal === undefined ? leftOver : [])
  }),
)
