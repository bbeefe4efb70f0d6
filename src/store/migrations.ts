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
  `CREATE TABLE mailboxes (
     name TEXT PRIMARY KEY, uid INTEGER NOT NULL, commits INTEGER NOT NULL, sweep_at INTEGER
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX mailboxes_to_sweep ON mailboxes (sweep_at) WHERE sweep_at IS NOT NULL;
   CREATE TABLE mail_documents (
     uid INTEGER NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (uid, key)
   ) STRICT, WITHOUT ROWID;
   CREATE TABLE mail (
     uid INTEGER NOT NULL, lane INTEGER NOT NULL, id INTEGER NOT NULL, time INTEGER NOT NULL,
     sender TEXT NOT NULL, agent TEXT NOT NULL, key TEXT, tags TEXT, expires_at INTEGER, header TEXT,
     payload BLOB NOT NULL
   ) STRICT;
   CREATE UNIQUE INDEX mail_in_order ON mail (uid, lane, id);
   CREATE INDEX mail_by_key ON mail (uid, key, lane, id) WHERE key IS NOT NULL;
   CREATE INDEX mail_by_expiry ON mail (uid, expires_at) WHERE expires_at IS NOT NULL;
   CREATE TABLE mail_marks (
     uid INTEGER NOT NULL, key TEXT NOT NULL, id INTEGER NOT NULL, expires_at INTEGER, PRIMARY KEY (uid, key)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX mail_marks_by_expiry ON mail_marks (expires_at) WHERE expires_at IS NOT NULL;`,
  `CREATE INDEX entries_by_revision ON entries (bucket, revision);
   CREATE TABLE removals (
     bucket TEXT NOT NULL, revision INTEGER NOT NULL, key TEXT NOT NULL, PRIMARY KEY (bucket, revision)
   ) STRICT, WITHOUT ROWID;`,
]

export const migrate = (database: DatabaseSync, steps = migrations): void => {
  const current = () => Number(database.prepare("PRAGMA user_version").get()?.user_version)
  if (current() === steps.length) return
  // The version is read again under the write lock, since a `keys` command may be migrating too.
  database.exec("BEGIN IMMEDIATE")
  try {
    const version = current()
    if (version > steps.length) {
      throw new Error(`it has format ${version} and this mqdesk reads up to ${steps.length}; upgrade mqdesk`)
    }
    for (const step of steps.slice(version)) database.exec(step)
    database.exec(`PRAGMA user_version = ${steps.length}; COMMIT`)
  } finally {
    if (database.isTransaction) database.exec("ROLLBACK")
  }
}
