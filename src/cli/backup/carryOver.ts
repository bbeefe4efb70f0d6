// Gives a restored database the revocations and rotations of the one that it replaces.
import type { DatabaseSync } from "node:sqlite"
import { reconcile, withRevoked } from "../../access/revocations.ts"
import type { StoredKey } from "../../access/StoredKey.ts"
import { readKeyHistory, setAsideKeys } from "../keyHistory.ts"
import { editorOf, readReplaced } from "./databases.ts"
import { recordIn } from "./record.ts"

type History = ReturnType<typeof readKeyHistory>

const apply = (database: DatabaseSync, own: History, replaced: History, time: number) => {
  const { put, remove } = editorOf(database)
  const set = (bucket: string, key: string, value: object | undefined) =>
    value === undefined ? remove(bucket, key) : put(bucket, key, JSON.stringify(value), time)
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
    recordIn(database, next ? "restore keeps rotation" : "restore keeps revocation", time, [name])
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
  const replaced = readReplaced(replacedFile, readKeyHistory)
  const problem = typeof replaced === "string" ? replaced : [...replaced.problems].join("; ")
  return {
    ...(typeof replaced === "string" ? unchanged : apply(restored, own, replaced, time)),
    ...(problem !== "" && {
      warning: `cannot read all revocations from the old database (${problem}). ${advice}`,
    }),
  }
}
