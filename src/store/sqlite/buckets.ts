// Every bucket's entries share one table.
import type { DatabaseSync } from "node:sqlite"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import { type Bucket, type BucketOptions, Buckets, entryReader, textCodec } from "../Buckets.ts"
import { makeReport, type Report } from "../unreadable.ts"
import { Sqlite } from "./Sqlite.ts"

/** Removals are remembered for this many revisions. */
const removalMemory = 10_000
const noEntry = 0
const changesPerTurn = 100

const live = "SELECT key, value, revision FROM entries WHERE bucket = ? AND written_at > ?"

const prepareStatements = (database: DatabaseSync) => ({
  selectOne: database.prepare(`${live} AND key = ?`),
  selectAll: database.prepare(`${live} ORDER BY key`),
  selectChanged: database.prepare(
    "SELECT key, value, revision FROM entries INDEXED BY entries_by_revision WHERE bucket = ? AND written_at > ? AND revision > ? ORDER BY revision LIMIT ?",
  ),
  selectRemoved: database.prepare(
    `SELECT key FROM removals WHERE bucket = ? AND revision > ?
         AND NOT EXISTS (SELECT 1 FROM entries WHERE bucket = removals.bucket AND key = removals.key)`,
  ),
  insertRemoval: database.prepare("INSERT INTO removals VALUES (?, ?, ?)"),
  forgetRemovals: database.prepare("DELETE FROM removals WHERE bucket = ? AND revision <= ?"),
  upsert: database.prepare("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)"),
  deleteOne: database.prepare("DELETE FROM entries WHERE bucket = ? AND key = ?"),
  deleteOld: database.prepare("DELETE FROM entries WHERE bucket = ? AND written_at <= ?"),
  selectRevision: database.prepare("SELECT revision FROM buckets WHERE name = ?"),
  raiseRevision: database.prepare(
    "INSERT INTO buckets VALUES (?, 1) ON CONFLICT DO UPDATE SET revision = revision + 1 RETURNING revision",
  ),
})

interface Store extends Pick<Sqlite["Service"], "read" | "write"> {
  readonly sql: ReturnType<typeof prepareStatements>
  readonly now: () => number
  readonly report: Report
}

const open = <A>(
  { sql, read, write, now, report }: Store,
  name: string,
  schema: Schema.Codec<A, unknown>,
  options: BucketOptions<A> = {},
): Bucket<A> => {
  const { lifetime } = options
  const { encode } = textCodec(schema)
  const readEntry = entryReader(name, schema, options, report)
  const cutoff = () => (lifetime === undefined ? -1 : now() - Duration.toMillis(lifetime))
  const toEntry = (row: Record<string, unknown>) => {
    const found = readEntry(String(row.key), row.value)
    return found && { key: String(row.key), value: found.value, revision: Number(row.revision) }
  }
  const rowOf = (key: string) => sql.selectOne.get(name, cutoff(), key)
  const entryOf = (key: string) => {
    const row = rowOf(key)
    return row && toEntry(row)
  }
  const currentRevision = () => Number(sql.selectRevision.get(name)?.revision ?? 0)
  const nextRevision = () => Number(sql.raiseRevision.get(name)?.revision)

  const store = (key: string, value: A, expected?: number) =>
    write(() => {
      if (lifetime !== undefined) sql.deleteOld.run(name, cutoff())
      if (expected !== undefined && (entryOf(key)?.revision ?? noEntry) !== expected) return false
      sql.upsert.run(name, key, encode(value), nextRevision(), now())
      return true
    })

  const remove = (key: string, expected?: number) =>
    write(() => {
      if (expected !== undefined && rowOf(key)?.revision !== expected) return false
      if (sql.deleteOne.run(name, key).changes === 0) return false
      const revision = nextRevision()
      sql.insertRemoval.run(name, revision, key)
      sql.forgetRemovals.run(name, revision - removalMemory)
      return true
    })

  const changesAfter = Effect.fnUntraced(function* (after: number) {
    // Read first, so that another process's write in between is reported twice rather than never.
    const revision = yield* read(currentRevision)
    const isRemembered = revision - after < removalMemory
    /** Undefined for an entry that can't be read. */
    const changed = new Map<string, ReturnType<typeof toEntry>>()
    let seen = isRemembered ? after : 0
    const readPage = read(() => {
      const rows = sql.selectChanged.all(name, cutoff(), seen, changesPerTurn)
      for (const row of rows) changed.set(String(row.key), toEntry(row))
      seen = Number(rows.at(-1)?.revision)
      return rows.length
    })
    while ((yield* readPage) === changesPerTurn) yield* Effect.yieldNow
    const unreadable = [...changed.keys()].filter((key) => changed.get(key) === undefined)
    const removedKeys = () => [
      ...sql.selectRemoved.all(name, after).map((row) => String(row.key)),
      ...unreadable,
    ]
    return {
      revision,
      entries: [...changed.values()].filter((entry) => entry !== undefined),
      removed: isRemembered ? yield* read(removedKeys) : undefined,
    }
  })

  return {
    get: (key) => read(() => entryOf(key)),
    entries: read(() => sql.selectAll.all(name, cutoff()).flatMap((row) => toEntry(row) ?? [])),
    put: (key, value) => Effect.asVoid(store(key, value)),
    create: (key, value) => store(key, value, noEntry),
    update: store,
    remove,
    changesAfter,
    revision: read(currentRevision),
  }
}

export const layer = Layer.effect(
  Buckets,
  Effect.gen(function* () {
    const { database, read, write } = yield* Sqlite
    const clock = yield* Clock.Clock
    const store = {
      sql: prepareStatements(database),
      read,
      write,
      report: yield* makeReport,
      now: () => clock.currentTimeMillisUnsafe(),
    }
    return { open: (name, schema, options) => Effect.sync(() => open(store, name, schema, options)) }
  }),
)
