import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { AuditLog } from "../../access/audit/AuditLog.ts"
import { auditCommand } from "../../access/audit/command.ts"
import * as storedAudit from "../../access/audit/stored.ts"
import { Settings } from "../../config/Settings.ts"
import { StartupError } from "../../lib/StartupError.ts"
import { Buckets } from "../../store/Buckets.ts"
import { inJetStream, inSqlite } from "../../store/layer.ts"
import { pluginFormats } from "../../store/sqlite/migrations.ts"
import { lockDataFolder, Sqlite } from "../../store/sqlite/Sqlite.ts"
import { LedgerEntry } from "../buckets.ts"
import type { Plugins } from "../plugins.ts"
import { copyAudit } from "./audit.ts"
import { copyBuckets } from "./buckets.ts"
import { followKeys } from "./keys.ts"

const leftBehind = (what: string) =>
  `Not copied: ${what}. Migrate again with the program that has its plugin.`

export const copyFolder = Effect.fnUntraced(function* (plugins: Plugins) {
  const { data_dir, store: settings } = yield* Settings
  if (settings.url === undefined)
    return yield* new StartupError({ message: "say where to copy to, with --store nats://HOST:PORT" })
  // Opening a mistyped folder would make an empty one, and the copy would look like a success.
  if (!existsSync(join(data_dir, "mqdesk.db")))
    return yield* new StartupError({ message: `${data_dir} holds no mqdesk data; check --data-dir` })

  const folder = yield* Layer.build(Layer.provide(inSqlite(plugins), lockDataFolder))
  const store = yield* Layer.build(Layer.provideMerge(storedAudit.layer, inJetStream(plugins)))
  const ledger = yield* Context.get(store, Buckets).open("migration", LedgerEntry, {
    // Copying again could bring back what was deleted.
    ifUnreadable: () => "done" as const,
  })
  const migration = { folder, store, ledger }

  const { database, read } = Context.get(folder, Sqlite)
  const unownedTables = [...(yield* read(() => pluginFormats(database))).keys()]
    .filter((name) => !plugins.some((plugin) => plugin.name === name))
    .map((name) => `the tables of ${name}`)

  const copyAll = Effect.gen(function* () {
    const keyNotes = yield* followKeys(migration)
    const buckets = yield* copyBuckets(migration, plugins)
    const owned = yield* Effect.forEach(
      plugins.flatMap(({ state }) => state ?? []),
      ({ copy }) => copy(migration),
    )
    return {
      tallies: [...buckets.tallies, ...owned.flatMap(({ tallies }) => tallies), yield* copyAudit(migration)],
      notes: [
        ...keyNotes,
        ...owned.flatMap(({ notes }) => notes),
        ...[...buckets.undeclared, ...unownedTables].map(leftBehind),
      ],
    }
  })
  return yield* auditCommand(Context.get(store, AuditLog), { operation: "migrate", targets: [] }, copyAll)
}, Effect.scoped)
