import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Settings } from "../../config/Settings.ts"
import { StartupError } from "../../lib/StartupError.ts"
import { inJetStream, inSqlite } from "../../store/layer.ts"
import { Buckets } from "../../store/Buckets.ts"
import { lockDataFolder } from "../../store/Sqlite.ts"
import { copyAudit } from "./audit.ts"
import { copyBuckets } from "./buckets.ts"
import { copyMailboxes } from "../../plugins/mailbox/store/copy.ts"

export const copyFolder = Effect.gen(function* () {
  const { data_dir, store: settings } = yield* Settings
  if (settings.url === undefined)
    return yield* new StartupError({ message: "say where to copy to, with --store nats://HOST:PORT" })
  // Opening a mistyped folder would make an empty one, and the copy would look like a success.
  if (!existsSync(join(data_dir, "mqdesk.db")))
    return yield* new StartupError({ message: `${data_dir} holds no mqdesk data; check --data-dir` })

  const folder = yield* Layer.build(Layer.provide(inSqlite, lockDataFolder))
  const store = yield* Layer.build(inJetStream)
  const ledger = yield* Context.get(store, Buckets).open("migration", Schema.Literals(["publishing", "done"]))
  const sides = { folder, store, ledger }

  const buckets = yield* copyBuckets(sides)
  const mailboxes = yield* copyMailboxes(sides)
  return {
    tallies: [...buckets, ...mailboxes.tallies, yield* copyAudit(sides)],
    notes: mailboxes.taken.map(
      (name) =>
        `Not copied: the store has another mailbox named ${name}. To replace it, delete it there and migrate again.`,
    ),
  }
}).pipe(Effect.scoped)
