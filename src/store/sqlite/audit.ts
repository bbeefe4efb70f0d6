import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { Settings } from "../../config/Settings.ts"
import * as Jobs from "../../toolkit/Jobs.ts"
import { AuditStore, decodeGroup } from "../AuditStore.ts"
import { Sqlite } from "./Sqlite.ts"

export const layer = Layer.effect(
  AuditStore,
  Effect.gen(function* () {
    const { audit } = yield* Settings
    const { database, read, write } = yield* Sqlite
    const insert = database.prepare("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?)")
    const before = database.prepare("SELECT id, records FROM audit WHERE id < ? ORDER BY id DESC LIMIT 1")
    const newest = database.prepare("SELECT total FROM audit WHERE access = ? ORDER BY total DESC LIMIT 1")
    const dropExcess = database.prepare("DELETE FROM audit WHERE access = ? AND total <= ?")
    const totalOf = (access: string) => Number(newest.get(access)?.total ?? 0)
    const expire = database.prepare("DELETE FROM audit WHERE time <= ?")

    yield* Jobs.repeat(
      "expire audit records",
      "1 hour",
      Effect.flatMap(Clock.currentTimeMillis, (now) =>
        write(() => expire.run(now - Duration.toMillis(Duration.days(audit.max_days)))),
      ),
    )

    return {
      append: (group) =>
        write(() => {
          const { access, time } = group[0]
          // `total` counts the records of this access so far, which makes retention one range delete.
          const total = totalOf(access) + group.length
          insert.run(access, total, time, JSON.stringify(group))
          if (total > audit.max_records) dropExcess.run(access, total - audit.max_records)
        }),
      // One group at a time: decoding is the cost, and most readers want only the newest.
      newestFirst: Stream.paginate(Number.MAX_SAFE_INTEGER, (id) =>
        read(() => {
          const rows = before.all(id)
          const next = Option.map(Option.fromNullishOr(rows.at(-1)), (row) => Number(row.id))
          return [rows.map((row) => decodeGroup(row.records)), next] as const
        }),
      ),
    }
  }),
)
