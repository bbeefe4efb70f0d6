// One row for each group. The column `access` holds its lane.
import type { DatabaseSync } from "node:sqlite"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { Settings } from "../../config/Settings.ts"
import * as Jobs from "../../toolkit/Jobs.ts"
import { type AuditGroup, AuditStore, decodeGroup, isRecord, type Lane } from "../AuditStore.ts"
import { Capacity } from "../Capacity.ts"
import { auditShareOf } from "../space.ts"
import { makeReport } from "../unreadable.ts"
import { Sqlite } from "./Sqlite.ts"

/** Gives the function that stores a group, and gives its lane's total. */
export const groupInserter = (database: DatabaseSync) => {
  const insert = database.prepare("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?)")
  const newest = database.prepare("SELECT total FROM audit WHERE access = ? ORDER BY total DESC LIMIT 1")
  return (lane: Lane, group: AuditGroup, time: number): number => {
    // `total` counts the lane's records so far, which makes retention one range delete.
    const total = Number(newest.get(lane)?.total ?? 0) + group.filter(isRecord).length
    insert.run(lane, total, time, JSON.stringify(group))
    return total
  }
}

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
  return (lane: Lane, total: number, bytes: number) => {
    for (let freed = 0; freed < bytes;)
      freed += Number(dropOldest.get(lane, total - minRecords)?.bytes ?? Infinity)
  }
}

export const layer = Layer.effect(
  AuditStore,
  Effect.gen(function* () {
    const { audit } = yield* Settings
    const { database, read, write } = yield* Sqlite
    const clock = yield* Clock.Clock
    const report = yield* makeReport
    const insert = groupInserter(database)
    const before = database.prepare("SELECT id, records FROM audit WHERE id < ? ORDER BY id DESC LIMIT 1")
    const dropExcess = database.prepare("DELETE FROM audit WHERE access = ? AND total <= ?")
    const dropOld = database.prepare("DELETE FROM audit WHERE time <= ?")
    const dropOldest = oldestDropper(database)
    const capacity = yield* Capacity
    let maxRecords = Infinity
    let isInReserve = false

    const append = (lane: Lane, group: AuditGroup) =>
      write(() => {
        const total = insert(lane, group, clock.currentTimeMillisUnsafe())
        if (total > maxRecords) dropExcess.run(lane, total - maxRecords)
        // Once it has a quarter of the reserve, the log stops growing: new records take the place of old ones.
        if (isInReserve) dropOldest(lane, total, JSON.stringify(group).length)
      })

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

    return {
      append: (lane, group) => Effect.andThen(lookAtSpace, append(lane, group)),
      newestFirst,
      applyRetention,
    }
  }),
)
