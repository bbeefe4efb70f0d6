// Audit records of backup and restore, which work on a database file rather than through the store.
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { commandLineKey } from "../../access/audit/command.ts"
import { rowInserter, rowOf } from "../../store/sqlite/audit/rows.ts"
import { databaseName, formatOf } from "../../store/sqlite/databaseFile.ts"
import { migrations } from "../../store/sqlite/migrations.ts"

export const recordIn = (
  database: DatabaseSync,
  operation: string,
  time: number,
  targets: ReadonlyArray<string> = [],
): void => {
  const intent = { time, from: "cli", key: commandLineKey, operation, address: null } as const
  const record = {
    ...intent,
    access: "write",
    result: "ok",
    durationMs: 0,
    ...(targets.length > 0 && { targets }),
  } as const
  rowInserter(database)(rowOf(`management:${commandLineKey}`, [record]), time)
}

/** A folder of an older format is left as it is, since the version that wrote it may still be serving it. */
export const recordBackup = (folder: string, time: number): void => {
  using database = new DatabaseSync(join(folder, databaseName), { timeout: 5000 })
  if (formatOf(database) !== migrations.length) return
  database.exec("BEGIN IMMEDIATE")
  recordIn(database, "backup", time)
  database.exec("COMMIT")
}
