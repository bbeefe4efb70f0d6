import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "../config/Settings.ts"
import { StartupError } from "../lib/StartupError.ts"
import { databaseName } from "../store/sqlite/databaseFile.ts"
import * as store from "../store/layer.ts"
import type { CommandLine, SettingsInput } from "../toolkit/CommandLine.ts"
import type { Plugins } from "./plugins.ts"
import { loadSettings, stateInput } from "./settingsFlags.ts"

/** A folder with no database is usually a typo or a forgotten `--store`, and must not read as an empty service. */
const checkHasData = (settings: Settings["Service"], mayBeFirst: boolean) => {
  if (settings.store.url !== undefined || existsSync(join(settings.data_dir, databaseName)))
    return Effect.void
  const message = `${settings.data_dir} holds no mqdesk data yet. If the service keeps it elsewhere, pass the same --data-dir, --store or --config.`
  return mayBeFirst ? Console.error(`mqdesk: ${message}`) : Effect.fail(new StartupError({ message }))
}

/** Its commands get the core's state, and that of the `owners` among the plugins. */
export const commandLineFor = (plugins: Plugins, owners: Plugins): CommandLine<never> => ({
  stateInput,
  withState: Effect.fnUntraced(function* (input: SettingsInput, command, { mayBeFirst = false } = {}) {
    const settings = yield* loadSettings(plugins, input)
    yield* checkHasData(settings, mayBeFirst)
    return yield* Effect.provide(
      command,
      Layer.provideMerge(store.forCommand(owners), Layer.succeed(Settings, settings)),
    )
  }),
})
