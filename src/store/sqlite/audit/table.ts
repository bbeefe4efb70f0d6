// The audit log in the database, and its retention.
import type { DatabaseSync } from "node:sqlite"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { Settings } from "../../../config/Settings.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { AuditStore, decodeGroup, type Lane } from "../../AuditStore.ts"
import { Capacity } from "../../Capacity.ts"
import { auditShareOf } from "../../space.ts"
import { makeReport } from "../../unreadable.ts"
import { Sqlite } from "../Sqlite.ts"
import { type Frame, readFrames } from "./journalFile.ts"
import { missingFrames, type Row, rowInserter, rowOf, storeFrames } from "./rows.ts"

/** With its outcome, its row and its index entries, when it is stored alone. */
const bytesPerRecord = 400
/** A lane keeps this many records however full the store is. */
const minRecords = 200

/** Gives the function that drops a lane's oldest groups until they have freed this many bytes. */
const oldestDropper = (database: DatabaseSync) => {
  const dropOldest = database.prepare(
    `DELETE FROM audit WHERE id = (SELECT id FROM audit WHERE access = ? AND total <= ? ORDER BY total LIMIT 1)
       RETURNING octet_length(records) AS bytes`,
  )
  /** One large group makes room for many small ones. */
  const spareBytes = new Map<Lane, number>()
  return (lane: Lane, total: number, bytes: number) => {
    let spare = (spareBytes.get(lane) ?? 0) - bytes
    while (spare < 0) spare += Number(dropOldest.get(lane, total - minRecords)?.bytes ?? -spare)
    spareBytes.set(lane, spare)
  }
}

export const makeAuditTable = Effect.gen(function* () {
  const { audit, data_dir } = yield* Settings
  const { database, read, write } = yield* Sqlite
  const clock = yield* Clock.Clock
  const report = yield* makeReport
  const insertRow = rowInserter(database)
  const before = database.prepare("SELECT id, records FROM audit WHERE id < ? ORDER BY id DESC LIMIT 1")
  const dropExcess = database.prepare("DELETE FROM audit WHERE access = ? AND total <= ?")
  const dropOld = database.prepare("DELETE FROM audit WHERE time <= ?")
  const dropOldest = oldestDropper(database)
  const capacity = yield* Capacity
  let maxRecords = Infinity
  let isInReserve = false

  const insert = (row: Row) => {
    const total = insertRow(row, clock.currentTimeMillisUnsafe())
    if (total > maxRecords) dropExcess.run(row.lane, total - maxRecords)
    // Once it has a quarter of the reserve, the log stops growing: new records take the place of old ones.
    if (isInReserve) dropOldest(row.lane, total, row.json.length)
  }

  // One group at a time: decoding is the cost, and most readers want only the newest.
  const newestFirst = Stream.paginate(Number.MAX_SAFE_INTEGER, (id) =>
    read(() => {
      const rows = before.all(id)
      const next = Option.map(Option.fromNullishOr(rows.at(-1)), (row) => Number(row.id))
      return [
        rows.map((row) => decodeGroup(row.records, () => report({ bucket: "audit", key: String(row.id) }))),
        next,
      ] as const
    }),
  )

  const maxAgeMs = Duration.toMillis(Duration.days(audit.max_days))
  const expire = write(() => dropOld.run(clock.currentTimeMillisUnsafe() - maxAgeMs))
  const applyRetention = Effect.flatMap(capacity.status, ({ totalBytes }) => {
    const fitting = Math.floor(auditShareOf(totalBytes) / bytesPerRecord)
    maxRecords = Math.min(audit.max_records, Math.max(minRecords, fitting))
    return Jobs.repeat("expire audit records", "1 hour", expire)
  })

  let lookedAt = -Infinity
  const lookAtSpace = Effect.suspend(() => {
    const now = clock.currentTimeMillisUnsafe()
    if (maxRecords === Infinity || now - lookedAt < 1000) return Effect.void
    lookedAt = now
    return Effect.map(capacity.status, ({ freeBytes, reserveBytes }) => {
      isInReserve = freeBytes < 0.75 * reserveBytes
    })
  })

  const storeRow = (row: Row) =>
    Effect.andThen(
      lookAtSpace,
      write(() => insert(row)),
    )
  const storeMissing = (frames: ReadonlyArray<Frame>) =>
    Effect.andThen(
      lookAtSpace,
      write(() => storeFrames(database, frames, insert)),
    )

  /** What only the journal has, of a service that crashed or that is running. */
  const leftInJournal = read(() => missingFrames(database, readFrames(data_dir)))

  return {
    store: AuditStore.of({
      append: (lane, group) => storeRow(rowOf(lane, group)),
      newestFirst,
      applyRetention,
    }),
    storeRow,
    storeFrames: storeMissing,
    leftInJournal,
  }
})

export type AuditTable = Effect.Success<typeof makeAuditTable>

/** For a command. It may only read, so a full disk must not stop it here. */
export const layer = Layer.effect(
  AuditStore,
  Effect.gen(function* () {
    const table = yield* makeAuditTable
    const frames = yield* table.leftInJournal
    if (frames.length > 0)
      yield* Effect.catch(table.storeFrames(frames), ({ message }) =>
        Effect.logWarning(`the latest audit records stay in the journal: ${message}`),
      )
    return table.store
  }),
)
