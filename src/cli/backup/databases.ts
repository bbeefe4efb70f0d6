// The two databases of a restore: the old one, which may be damaged, and the restored one.
import { DatabaseSync } from "node:sqlite"
import { StoreError } from "../../store/StoreError.ts"

/** Gives what `read` finds, or else why it can't. */
export const readReplaced = <A extends object>(
  file: string,
  read: (database: DatabaseSync) => A,
): A | string => {
  try {
    using database = new DatabaseSync(file, { readOnly: true, timeout: 5000 })
    // With this, SQLite reads what is left of a file that was cut short.
    database.enableDefensive(false)
    database.exec("PRAGMA writable_schema = ON")
    return read(database)
  } catch (cause) {
    return StoreError.from(cause).message
  }
}

/** Nothing else has the database open, so only a later restore needs to hear of a removal. */
export const editorOf = (database: DatabaseSync) => {
  const raise = database.prepare(
    "INSERT INTO buckets VALUES (?, 1) ON CONFLICT DO UPDATE SET revision = revision + 1 RETURNING revision",
  )
  const nextRevision = (bucket: string) => Number(raise.get(bucket)?.revision)
  const upsert = database.prepare("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)")
  const remove = database.prepare("DELETE FROM entries WHERE bucket = ? AND key = ?")
  const remember = database.prepare("INSERT INTO removals VALUES (?, ?, ?)")
  return {
    put: (bucket: string, key: string, text: string, writtenAt: number) =>
      upsert.run(bucket, key, text, nextRevision(bucket), writtenAt),
    remove: (bucket: string, key: string) => remove.run(bucket, key),
    rememberRemoval: (bucket: string, key: string) => remember.run(bucket, nextRevision(bucket), key),
  }
}
