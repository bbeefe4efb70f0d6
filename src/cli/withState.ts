import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { AuditLog } from "../access/audit/AuditLog.ts"
import { auditCommand } from "../access/audit/command.ts"
import * as storedAudit from "../access/audit/stored.ts"
import { KeyDirectory } from "../access/KeyDirectory.ts"
import { KeyRing } from "../access/KeyRing.ts"
import { Keys } from "../access/Keys.ts"
import { Scopes } from "../access/Scopes.ts"
import { Settings } from "../config/Settings.ts"
import { StartupError } from "../lib/StartupError.ts"
import { logging } from "../runtime/logging.ts"
import type { Buckets } from "../store/Buckets.ts"
import * as store from "../store/layer.ts"
import { databaseName } from "../store/sqlite/databaseFile.ts"
import type { CommandLine, SettingsInput } from "../toolkit/CommandLine.ts"
import type { Plugin } from "../toolkit/Plugin.ts"
import { bucketsOf } from "./buckets.ts"
import type { Plugins } from "./plugins.ts"
import { loadSettings, stateInput } from "./settingsFlags.ts"

/** A folder with no database is usually a typo or a forgotten `--store`, and must not read as an empty service. */
const checkHasData = (settings: Settings["Service"], mayBeFirst: boolean) => {
  if (settings.store.url !== undefined || existsSync(join(settings.data_dir, databaseName)))
    return Effect.void
  const message = `${settings.data_dir} holds no mqdesk data yet. If the service keeps it elsewhere, pass the same --data-dir, --store or --config.`
  return mayBeFirst ? Console.error(`mqdesk: ${message}`) : Effect.fail(new StartupError({ message }))
}

/** Gives a command the core's state and audit log, and the state of the `owners` among the plugins. */
export const openState = Effect.fnUntraced(function* <A, E>(
  { plugins, owners }: { readonly plugins: Plugins; readonly owners: Plugins },
  input: SettingsInput,
  command: Effect.Effect<A, E, Settings | Buckets | AuditLog>,
  { mayBeFirst = false } = {},
) {
  const settings = yield* loadSettings(plugins, input)
  yield* checkHasData(settings, mayBeFirst)
  const layer = storedAudit.layer.pipe(
    Layer.provideMerge(store.forCommand(owners)),
    Layer.provideMerge(Layer.merge(Layer.succeed(Settings, settings), logging(settings.log))),
  )
  return yield* Effect.provide(command, layer)
})

export const commandLineFor = (plugins: Plugins, owner: Plugin): CommandLine<never> => {
  const program = { plugins, owners: [owner] }
  const keyDirectory = KeyDirectory.layer.pipe(
    Layer.provide(KeyRing.layer),
    Layer.provide(Keys.layer),
    Layer.provide(Scopes.layer(plugins)),
  )
  const services = Layer.merge(keyDirectory, bucketsOf(owner))
  return {
    stateInput,
    withState: (input, command, options) =>
      openState(program, input, Effect.provide(command, services), options),
    changeState: (input, { operation, targets }, command) =>
      openState(
        program,
        input,
        Effect.gen(function* () {
          const { audit } = yield* Settings
          return yield* auditCommand(
            yield* AuditLog,
            { operation, targets: audit.targets ? targets : [] },
            Effect.provide(command, services),
          )
        }),
      ),
  }
}
