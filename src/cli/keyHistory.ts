// Reads what a database knows of keys. It may be of any format, or damaged, so each part is read on its own.
import type { DatabaseSync } from "node:sqlite"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { RevokedKey, unreadableRevocation, withRemoval } from "../access/revocations.ts"
import { StoredKey } from "../access/StoredKey.ts"
import { textCodec } from "../store/Buckets.ts"
import { StoreError } from "../store/StoreError.ts"

/** Keys that a restore dropped for being newer than the backup. Their rotations count in a later restore. */
export const setAsideKeys = "set_aside_keys"

export const readKeyHistory = (database: DatabaseSync) => {
  /** Why a part is missing. */
  const problems = new Set<string>()
  const eachRow = (sql: string, use: (row: Record<string, unknown>) => void) => {
    try {
      for (const row of database.prepare(sql).iterate()) use(row)
    } catch (cause) {
      problems.add(StoreError.from(cause).message)
    }
  }
  const entriesOf = <A>(bucket: string, schema: Schema.Codec<A, unknown>) => {
    const { decode } = textCodec(schema)
    const [readable, unreadable] = [new Map<string, A>(), new Map<string, string>()]
    eachRow(`SELECT key, value FROM entries WHERE bucket = '${bucket}'`, ({ key, value }) => {
      const decoded = Result.try(() => decode(value))
      if (Result.isSuccess(decoded)) readable.set(String(key), decoded.success)
      else unreadable.set(String(key), String(value))
    })
    return { readable, unreadable }
  }

  const { readable: keys, unreadable: unreadableKeys } = entriesOf("keys", StoredKey)
  const { readable: revoked, unreadable } = entriesOf("revoked_keys", RevokedKey)
  for (const name of unreadable.keys()) revoked.set(name, unreadableRevocation)
  eachRow("SELECT key FROM removals WHERE bucket = 'keys'", ({ key }) =>
    revoked.set(String(key), withRemoval(revoked.get(String(key)), String(key))),
  )
  return { keys, unreadableKeys, revoked, setAside: entriesOf(setAsideKeys, StoredKey).readable, problems }
}
