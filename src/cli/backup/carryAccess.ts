// Keeps a restore from giving back the access that plugins' buckets have taken away since the backup.
import type { DatabaseSync } from "node:sqlite"
import type { BucketDeclaration } from "../../toolkit/Plugin.ts"
import type { Plugins } from "../plugins.ts"
import { editorOf, readReplaced } from "./databases.ts"
import { recordIn } from "./record.ts"

type Access = NonNullable<BucketDeclaration["access"]>
type Contents = ReturnType<typeof readBucket>

export interface Restore {
  readonly restored: DatabaseSync
  readonly replacedFile: string | undefined
  readonly time: number
  /** Whether audit records name what was touched. */
  readonly hasTargets: boolean
}

const readBucket = (database: DatabaseSync, bucket: string) => {
  const rows = database.prepare("SELECT key, value, written_at FROM entries WHERE bucket = ?").all(bucket)
  const entries = new Map(
    rows.map((row) => [String(row.key), { text: String(row.value), writtenAt: Number(row.written_at) }]),
  )
  const removals = database.prepare("SELECT DISTINCT key FROM removals WHERE bucket = ?").all(bucket)
  return {
    entries,
    removed: new Set(removals.map(({ key }) => String(key)).filter((key) => !entries.has(key))),
  }
}

const listing = (heading: string, keys: ReadonlyArray<string>) =>
  keys.length === 0 ? [] : [`${heading}: ${keys.map((key) => JSON.stringify(key)).join(", ")}`]

/** The old database's entries that the backup lacks, or has in an earlier form. */
const newerIn = (old: Contents, own: Contents) =>
  [...old.entries].filter(([key, { text, writtenAt }]) => {
    const backedUp = own.entries.get(key)
    return text !== backedUp?.text && writtenAt > (backedUp?.writtenAt ?? -Infinity)
  })

const carry = (restore: Restore, bucket: string, { kind, plural }: Access, own: Contents, old: Contents) => {
  if (kind === "rules") {
    const keys = new Set([...own.entries.keys(), ...old.entries.keys()])
    const differs = (key: string) => own.entries.get(key)?.text !== old.entries.get(key)?.text
    return listing(`${plural} that go back to the backup`, [...keys].filter(differs))
  }
  const editor = editorOf(restore.restored)
  const record = (what: string, key: string) =>
    recordIn(
      restore.restored,
      `restore keeps ${what} in ${bucket}`,
      restore.time,
      restore.hasTargets ? [key] : [],
    )
  const newer = newerIn(old, own).filter(([key]) => kind === "denials" || own.entries.has(key))
  for (const [key, { text, writtenAt }] of newer) {
    editor.put(bucket, key, text, writtenAt)
    record("change", key)
  }
  const kept = listing(
    `${plural} that stay as they were before the restore`,
    newer.map(([key]) => key),
  )
  if (kind === "denials") return kept

  for (const key of old.removed) editor.rememberRemoval(bucket, key)
  const missing = [...own.entries.keys()].filter((key) => !old.entries.has(key))
  const deleted = missing.filter((key) => old.removed.has(key))
  for (const key of deleted) {
    editor.remove(bucket, key)
    record("deletion", key)
  }
  const revived = missing.filter((key) => !old.removed.has(key))
  return [
    ...kept,
    ...listing(`${plural} that stay deleted`, deleted),
    ...listing(`${plural} that come back, since the old database knows nothing of them`, revived),
  ]
}

/** Gives what the operator must know. */
export const carryAccess = (plugins: Plugins, restore: Restore): ReadonlyArray<string> =>
  plugins
    .flatMap(({ buckets }) => Object.entries(buckets))
    .flatMap(([bucket, { access }]) => {
      if (access === undefined) return []
      const { restored, replacedFile } = restore
      const own = readBucket(restored, bucket)
      const old = replacedFile && readReplaced(replacedFile, (database) => readBucket(database, bucket))
      if (typeof old === "object") return carry(restore, bucket, access, own, old)
      const heading = `${access.plural} are as in the backup, and any later change is lost`
      return own.entries.size === 0 && access.kind === "denials"
        ? [`${heading}.`]
        : listing(heading, [...own.entries.keys()])
    })
