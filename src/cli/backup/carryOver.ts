// Gives a restored database the revocations and rotations of the one that it replaces.
import { DatabaseSync } from "node:sqlite"
import { reconcile, withRevoked } from "../../access/revocations.ts"
import type { StoredKey } from "../../access/StoredKey.ts"
import { StoreError } from "../../store/StoreError.ts"
import { readKeyHistory, setAsideKeys } from "../keyHistory.ts"

type History = ReturnType<typeof readKeyHistory>

const readReplaced = (file: string): History | string => {
  try {
    using database = new DatabaseSync(file, { readOnly: true, timeout: 5000 })
    // With this, SQLite reads what is left of a file that was cut short.
    database.enableDefensive(false)
    database.exec("PRAGMA writable_schema = ON")
    return readKeyHistory(database)
  } catch (cause) {
    return StoreError.from(cause).message
  }
}

/** Nothing else has the database open, so no reader needs to hear of a removal. */
const editorOf = (database: DatabaseSync, time: number) => {
  const raise = database.prepare(
    "INSERT INTO buckets VALUES (?, 1) ON CONFLICT DO UPDATE SET revision = revision + 1 RETURNING revision",
  )
  const upsert = database.prepare("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)")
  const remove = database.prepare("DELETE FROM entries WHERE bucket = ? AND key = ?")
  return (bucket: string, key: string, value: object | undefined) =>
    value === undefined
      ? remove.run(bucket, key)
      : upsert.run(bucket, key, JSON.stringify(value), Number(raise.get(bucket)?.revision), time)
}

const apply = (database: DatabaseSync, own: History, replaced: History, time: number) => {
  const set = editorOf(database, time)
  const history = { keys: new Map([...replaced.setAside, ...replaced.keys]), revoked: replaced.revoked }
  const kept: Array<StoredKey> = []
  const notes: Array<string> = []
  for (const [name, revoked] of replaced.revoked) set("revoked_keys", name, revoked)
  for (const [name, key] of history.keys) set(setAsideKeys, name, key)
  for (const [name, key] of own.keys) {
    // A record that can't be read, and doesn't name this secret, may have been a rotation.
    const isDoubtful = replaced.unreadableKeys.get(name)?.includes(key.api_key) === false
    const next = isDoubtful ? undefined : reconcile(key, history, true)
    if (next !== undefined) kept.push(next)
    if (next === undefined) set("revoked_keys", name, withRevoked(replaced.revoked.get(name), key))
    if (history.keys.get(name)?.created_at === key.created_at || !history.keys.has(name))
      set(setAsideKeys, name, undefined)
    if (next === key) continue
    set("keys", name, next)
    if (isDoubtful) notes.push(`The key ${name} is revoked, since its newer record can't be read.`)
    else notes.push(`The key ${name} ${next ? "keeps its newer secret" : "stays revoked"}.`)
  }
  return { kept, notes }
}

/** Gives the keys that are left, what changed, and a warning if revocations may have been missed. */
export const carryOver = (restored: DatabaseSync, replacedFile: string | undefined, time: number) => {
  const own = readKeyHistory(restored)
  const unchanged = { kept: [...own.keys.values()], notes: [] }
  const advice = "A key that was revoked or rotated since the backup may work again; check the list."
  if (replacedFile === undefined)
    return { ...unchanged, notes: [`There was no database to take revocations from. ${advice}`] }
  const replaced = readReplaced(replacedFile)
  const problem = typeof replaced === "string" ? replaced : [...replaced.problems].join("; ")
  return {
    ...(typeof replaced === "string" ? unchanged : apply(restored, own, replaced, time)),
    ...(problem !== "" && {
      warning: `cannot read all revocations from the old database (${problem}). ${advice}`,
    }),
  }
}
