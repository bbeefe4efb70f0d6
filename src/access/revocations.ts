// What is kept of revoked keys, so that no older copy of the keys brings one back.
import * as Schema from "effect/Schema"
import { ownerOf, type StoredKey } from "./StoredKey.ts"

/** What is kept under a name whose key was revoked. */
export const RevokedKey = Schema.Struct({
  /** The owner of the last such key. */
  owner: Schema.String,
  /** Which keys of this name were revoked. Without it, any may have been. */
  generations: Schema.optionalKey(Schema.Array(Schema.String)),
})
export type RevokedKey = typeof RevokedKey.Type

/** Nobody has this owner, so `--inherit` gives nothing. */
export const unreadableRevocation: RevokedKey = { owner: "0000000000000000/$unreadable" }

/** 0.1.0 recorded only that a name was removed, so its keys of one name can't be told apart. */
const firstRelease = "0.1.0"
const generationOf = (key: StoredKey) => (key.owner === undefined ? firstRelease : key.created_at)

const withGeneration = (before: RevokedKey | undefined, owner: string, generation: string): RevokedKey =>
  before !== undefined && before.generations === undefined
    ? { owner }
    : { owner, generations: [...new Set(before?.generations).add(generation)] }

export const withRevoked = (before: RevokedKey | undefined, key: StoredKey): RevokedKey =>
  withGeneration(before, ownerOf(key), generationOf(key))

/** Adds what the removal of a name says, which is all that 0.1.0 left of a revocation. */
export const withRemoval = (before: RevokedKey | undefined, name: string): RevokedKey =>
  withGeneration(before, before?.owner ?? name, firstRelease)

/** What one database knows of keys, by name. */
export interface KeyHistory {
  readonly keys: ReadonlyMap<string, StoredKey>
  readonly revoked: ReadonlyMap<string, RevokedKey>
}

/**
 * What becomes of a copy of a key, given another database's history: it is revoked (undefined), has the
 * later secret, or stays. A key that the history never knew stays. 0.1.0 didn't date its rotations, so
 * `isHistoryNewer` settles those.
 */
export const reconcile = (
  key: StoredKey,
  history: KeyHistory,
  isHistoryNewer: boolean,
): StoredKey | undefined => {
  const other = history.keys.get(key.name)
  if (other?.created_at === key.created_at) {
    const [ours = "", theirs = ""] = [key.rotated_at, other.rotated_at]
    const isRotated = other.api_key !== key.api_key && (theirs === ours ? isHistoryNewer : theirs > ours)
    return isRotated ? other : key
  }
  const revoked = history.revoked.get(key.name)
  if (revoked === undefined) return key
  return revoked.generations?.includes(generationOf(key)) === false ? key : undefined
}
