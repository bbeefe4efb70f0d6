import type { DatabaseSync } from "node:sqlite"

/** Entry n takes the format from version n to n + 1. A released entry never changes. */
export const migrations: ReadonlyArray<string> = [
  `CREATE TABLE buckets (name TEXT PRIMARY KEY, revision INTEGER NOT NULL) STRICT, WITHOUT ROWID;
   CREATE TABLE entries (
     bucket TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
     revision INTEGER NOT NULL, written_at INTEGER NOT NULL,
     PRIMARY KEY (bucket, key)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX entries_by_age ON entries (bucket, written_at);
   CREATE TABLE audit (
     id INTEGER PRIMARY KEY, access TEXT NOT NULL, total INTEGER NOT NULL, time INTEGER NOT NULL,
     records TEXT NOT NULL
   ) STRICT;
   CREATE INDEX audit_by_total ON audit (access, total);
   CREATE INDEX audit_by_time ON audit (time);`,
  // Format 2 added only tables that a plugin owns.
  "",
  `CREATE INDEX entries_by_revision ON entries (bucket, revision);
   CREATE TABLE removals (
     bucket TEXT NOT NULL, revision INTEGER NOT NULL, key TEXT NOT NULL, PRIMARY KEY (bucket, revision)
   ) STRICT, WITHOUT ROWID;`,
  // No table changes. Format 4 keeps 0.1.0 out, since it would ignore what confines a key.
  "",
  // A random start keeps another database's journal from passing for this one's.
  `CREATE TABLE audit_journal (sequence INTEGER NOT NULL) STRICT;
   INSERT INTO audit_journal VALUES (random() & 0xFFFFFFFFFFFF);`,
]

/** Where the number of steps that a database has had is kept. */
interface Format {
  readonly describe: (version: number) => string
  readonly read: () => number
  readonly write: (version: number) => void
}

const applySteps = (database: DatabaseSync, steps: ReadonlyArray<string>, format: Format) => {
  if (format.read() === steps.length) return
  // The version is read again under the write lock, since a `keys` command may be migrating too.
  database.exec("BEGIN IMMEDIATE")
  try {
    const version = format.read()
    if (version > steps.length)
      throw new Error(
        `${format.describe(version)} and this mqdesk reads up to ${steps.length}; upgrade mqdesk`,
      )
    for (const step of steps.slice(version)) database.exec(step)
    format.write(steps.length)
    database.exec("COMMIT")
  } finally {
    if (database.isTransaction) database.exec("ROLLBACK")
  }
}

/** 0 for a new database. */
export const storedFormat = (database: DatabaseSync): number =>
  Number(database.prepare("PRAGMA user_version").get()?.user_version)

export const migrate = (database: DatabaseSync, steps = migrations): void =>
  applySteps(database, steps, {
    describe: (version) => `it has format ${version}`,
    read: () => storedFormat(database),
    write: (version) => database.exec(`PRAGMA user_version = ${version}`),
  })

/** How many of its migrations each plugin has had. */
export const pluginFormats = (database: DatabaseSync): ReadonlyMap<string, number> => {
  const exists = database.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'plugin_formats'").get()
  const rows = exists ? database.prepare("SELECT plugin, version FROM plugin_formats").all() : []
  return new Map(rows.map((row) => [String(row.plugin), Number(row.version)]))
}

/** A plugin's tables have a format of their own. */
export const migratePlugin = (database: DatabaseSync, plugin: string, steps: ReadonlyArray<string>): void => {
  database.exec(
    "CREATE TABLE IF NOT EXISTS plugin_formats (plugin TEXT PRIMARY KEY, version INTEGER NOT NULL) STRICT, WITHOUT ROWID",
  )
  applySteps(database, steps, {
    describe: (version) => `its ${plugin} tables have format ${version}`,
    read: () => pluginFormats(database).get(plugin) ?? 0,
    write: (version) =>
      database.prepare("INSERT OR REPLACE INTO plugin_formats VALUES (?, ?)").run(plugin, version),
  })
}
