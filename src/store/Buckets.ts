import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Sqlite } from "./Sqlite.ts"
import type { StoreError } from "./StoreError.ts"

export interface Entry<A> {
  readonly key: string
  readonly value: A
  readonly revision: number
}

export interface Changes<A> {
  /** Where to go on from. */
  readonly revision: number
  readonly entries: ReadonlyArray<Entry<A>>
  /** Undefined if the store no longer knows. Then `entries` is the whole bucket. */
  readonly removed: ReadonlyArray<string> | undefined
}

/** Removals are remembered for this many revisions. */
const removalMemory = 10_000

/** A small table of JSON values. A write is durable when it succeeds. */
export interface Bucket<A> {
  readonly get: (key: string) => Effect.Effect<Entry<A> | undefined, StoreError>
  readonly entries: Effect.Effect<ReadonlyArray<Entry<A>>, StoreError>
  /** With `expected`, writes only over that revision (0 for no entry), and says whether it did. */
  readonly put: (key: string, value: A, expected?: number) => Effect.Effect<boolean, StoreError>
  /** Says whether there was an entry to remove. With `expected`, removes only that revision. */
  readonly remove: (key: string, expected?: number) => Effect.Effect<boolean, StoreError>
  /** What was written and removed after a revision (0 for everything). The end of a lifetime isn't reported. */
  readonly changesAfter: (revision: number) => Effect.Effect<Changes<A>, StoreError>
  /** Rises with every change, whichever process makes it. */
  readonly revision: Effect.Effect<number, StoreError>
}

export interface BucketOptions {
  /** Entries are forgotten this long after they were written. */
  readonly lifetime?: Duration.Input
}

export class Buckets extends Context.Service<
  Buckets,
  {
    readonly open: <A>(
      name: string,
      schema: Schema.Codec<A, unknown>,
      options?: BucketOptions,
    ) => Effect.Effect<Bucket<A>, StoreError>
  }
>()("mqdesk/store/Buckets") {
  static readonly layerSqlite = Layer.effect(
    Buckets,
    Effect.gen(function* () {
      const { database, read, write } = yield* Sqlite
      const clock = yield* Clock.Clock
      const live = "SELECT key, value, revision FROM entries WHERE bucket = ? AND written_at > ?"
      const selectOne = database.prepare(`${live} AND key = ?`)
      const selectAll = database.prepare(`${live} ORDER BY key`)
      const selectChanged = database.prepare(
        "SELECT key, value, revision FROM entries INDEXED BY entries_by_revision WHERE bucket = ? AND written_at > ? AND revision > ?",
      )
      const selectRemoved = database.prepare(
        `SELECT key FROM removals WHERE bucket = ? AND revision > ?
         AND NOT EXISTS (SELECT 1 FROM entries WHERE bucket = removals.bucket AND key = removals.key)`,
      )
      const insertRemoval = database.prepare("INSERT INTO removals VALUES (?, ?, ?)")
      const forgetRemovals = database.prepare("DELETE FROM removals WHERE bucket = ? AND revision <= ?")
      const upsert = database.prepare("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)")
      const deleteOne = database.prepare("DELETE FROM entries WHERE bucket = ? AND key = ?")
      const deleteOld = database.prepare("DELETE FROM entries WHERE bucket = ? AND written_at <= ?")
      const selectRevision = database.prepare("SELECT revision FROM buckets WHERE name = ?")
      const raiseRevision = database.prepare(
        "INSERT INTO buckets VALUES (?, 1) ON CONFLICT DO UPDATE SET revision = revision + 1 RETURNING revision",
      )

      const open = <A>(
        name: string,
        schema: Schema.Codec<A, unknown>,
        options?: BucketOptions,
      ): Bucket<A> => {
        const codec = Schema.fromJsonString(Schema.toCodecJson(schema))
        const decode = Schema.decodeUnknownSync(codec)
        const encode = Schema.encodeSync(codec)
        const lifetime = options?.lifetime
        const cutoff = () =>
          lifetime === undefined ? -1 : clock.currentTimeMillisUnsafe() - Duration.toMillis(lifetime)
        const toEntry = (row: Record<string, unknown>) => ({
          key: String(row.key),
          value: decode(row.value),
          revision: Number(row.revision),
        })
        const currentRevision = () => Number(selectRevision.get(name)?.revision ?? 0)
        return {
          get: (key) =>
            read(() => {
              const row = selectOne.get(name, cutoff(), key)
              return row && toEntry(row)
            }),
          entries: read(() => selectAll.all(name, cutoff()).map(toEntry)),
          put: (key, value, expected) =>
            write(() => {
              if (lifetime !== undefined) deleteOld.run(name, cutoff())
              if (expected !== undefined && (selectOne.get(name, cutoff(), key)?.revision ?? 0) !== expected)
                return false
              const revision = Number(raiseRevision.get(name)?.revision)
              upsert.run(name, key, encode(value), revision, clock.currentTimeMillisUnsafe())
              return true
            }),
          remove: (key, expected) =>
            write(() => {
              if (expected !== undefined && selectOne.get(name, cutoff(), key)?.revision !== expected)
                return false
              if (deleteOne.run(name, key).changes === 0) return false
              const revision = Number(raiseRevision.get(name)?.revision)
              insertRemoval.run(name, revision, key)
              forgetRemovals.run(name, revision - removalMemory)
              return true
            }),
          changesAfter: (after) =>
            read(() => {
              // Read first, so that another process's write in between is reported twice rather than never.
              const revision = currentRevision()
              const remembered = revision - after < removalMemory
              return {
                revision,
                entries: selectChanged.all(name, cutoff(), remembered ? after : 0).map(toEntry),
                removed: remembered
                  ? selectRemoved.all(name, after).map((row) => String(row.key))
                  : undefined,
              }
            }),
          revision: read(currentRevision),
        }
      }

      return { open: (name, schema, options) => Effect.sync(() => open(name, schema, options)) }
    }),
  )
}
