import { existsSync } from "node:fs"
import { join } from "node:path"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "../config/Settings.ts"
import { StartupError } from "../lib/StartupError.ts"
import * as state from "../store/layer.ts"
import { databaseName } from "../store/databaseFile.ts"
import { configFlag, loadSettings, stateFlags } from "./settingsFlags.ts"

export const stateInput = { config: configFlag, settings: stateFlags }

/**
 * Runs a command on the service's state, whether or not the service is running. A folder with no
 * database is usually a typo or a forgotten `--store`, and must not read as a service with nothing in it.
 */
export const withState = Effect.fnUntraced(function* <A, E, R>(
  input: Parameters<typeof loadSettings>[0],
  command: Effect.Effect<A, E, R>,
  { mayBeFirst = false } = {},
) {
  const settings = yield* loadSettings(input)
  if (settings.store.url === undefined && !existsSync(join(settings.data_dir, databaseName))) {
    const message = `${settings.data_dir} holds no mqdesk data yet. If the service keeps it elsewhere, pass the same --data-dir, --store or --config.`
    if (!mayBeFirst) return yield* new StartupError({ message })
    yield* Console.error(`mqdesk: ${message}`)
  }
  return yield* Effect.provide(
    command,
    Layer.provideMerge(state.forCommand, Layer.succeed(Settings, settings)),
  )
})
