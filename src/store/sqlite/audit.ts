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
    let maxRecords = Infinity

    const append = (lane: Lane, group: AuditGroup) =>
      write(() => {
        const total = insert(lane, group, clock.currentTimeMillisUnsafe())
        if (total > maxRecords) dropExcess.run(lane, total - maxRecords)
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
    const applyRetention = Effect.suspend(() => {
      maxRecords = audit.max_records
      return Jobs.repeat("expire audit records", "1 hour", expire)
    })

    return { append, newestFirst, applyRetention }
  }),
)
