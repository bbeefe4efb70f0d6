import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { reconcile, RevokedKey, withRevoked } from "../../access/revocations.ts"
import { StoredKey } from "../../access/StoredKey.ts"
import { Buckets } from "../../store/Buckets.ts"
import { Sqlite } from "../../store/sqlite/Sqlite.ts"
import type { Migration } from "../../toolkit/State.ts"
import { readKeyHistory } from "../keyHistory.ts"

/** Applies what was revoked or rotated in the folder since an earlier run copied it, and gives a note for each. */
export const followKeys = Effect.fnUntraced(function* ({ folder, store }: Migration<Buckets>) {
  const { database, read } = Context.get(folder, Sqlite)
  const history = yield* read(() => readKeyHistory(database))
  const keys = yield* Context.get(store, Buckets).open("keys", StoredKey)
  const revoked = yield* Context.get(store, Buckets).open("revoked_keys", RevokedKey)
  const notes: Array<string> = []
  for (const { key: name, value: key, revision } of yield* keys.entries) {
    const next = reconcile(key, history, false)
    if (next === key) continue
    if (next === undefined) yield* revoked.put(name, withRevoked((yield* revoked.get(name))?.value, key))
    const isApplied = yield* next ? keys.update(name, next, revision) : keys.remove(name, revision)
    const outcome = isApplied
      ? "and now in the store too"
      : "but has just changed in the store; run migrate again"
    notes.push(`The key ${name} was ${next ? "rotated" : "revoked"} in the folder, ${outcome}.`)
  }
  return notes
})
