// The tables of persistent sessions. The embedded broker runs only on SQLite.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Sqlite } from "../../../../toolkit/core.ts"
import type { State } from "../../../../toolkit/State.ts"

export class SessionDatabase extends Context.Service<
  SessionDatabase,
  { readonly sqlite: Sqlite["Service"] | undefined }
>()("mqdesk/mqtt/SessionDatabase") {}

const migrations = [
  `CREATE TABLE mqtt_sessions (
     id INTEGER PRIMARY KEY, client_id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, username TEXT,
     address TEXT NOT NULL, port INTEGER NOT NULL, keepalive INTEGER NOT NULL, version INTEGER NOT NULL,
     connected_at INTEGER NOT NULL, left_at INTEGER
   ) STRICT;
   CREATE TABLE mqtt_subscriptions (
     session INTEGER NOT NULL, filter TEXT NOT NULL, qos INTEGER NOT NULL, PRIMARY KEY (session, filter)
   ) STRICT, WITHOUT ROWID;
   CREATE TABLE mqtt_messages (
     id INTEGER PRIMARY KEY, bytes INTEGER NOT NULL, topic TEXT NOT NULL, payload BLOB NOT NULL
   ) STRICT;
   CREATE TABLE mqtt_queues (
     session INTEGER NOT NULL, seq INTEGER NOT NULL, message INTEGER NOT NULL, qos INTEGER NOT NULL,
     bytes INTEGER NOT NULL, released INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (session, seq)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX mqtt_queues_by_message ON mqtt_queues (message);
   CREATE TABLE mqtt_receipts (
     session INTEGER NOT NULL, packet_id INTEGER NOT NULL, PRIMARY KEY (session, packet_id)
   ) STRICT, WITHOUT ROWID;`,
  "ALTER TABLE mqtt_messages ADD COLUMN retain INTEGER NOT NULL DEFAULT 0",
]

export const state: State<SessionDatabase> = {
  migrations,
  sqlite: Layer.effect(
    SessionDatabase,
    Sqlite.useSync((sqlite) => ({ sqlite })),
  ),
  jetstream: Layer.succeed(SessionDatabase, { sqlite: undefined }),
  copy: ({ folder }) => {
    const { database, read } = Context.get(folder, Sqlite)
    const note =
      "Persistent MQTT sessions were not copied, since the embedded broker doesn't run on JetStream."
    return Effect.map(
      read(() => database.prepare("SELECT 1 FROM mqtt_sessions").get()),
      (found) => ({ tallies: [], notes: found ? [note] : [] }),
    )
  },
}
