import * as Effect from "effect/Effect"
import { Settings } from "../../config/Settings.ts"
import * as Check from "../../toolkit/Check.ts"
import { checkPort } from "../../toolkit/checkPort.ts"
import type { Plugins } from "../plugins.ts"
import { checkDataFolder } from "./dataFolder.ts"
import { checkStore } from "./store.ts"
import { checkTls } from "./tls.ts"

/** Runs every check that these settings call for, all at once. */
export const examine = (settings: Settings["Service"], plugins: Plugins) => {
  const { http, store, data_dir } = settings
  const checks = [
    checkTls,
    checkPort("http port", http, "Choose another with --port or --host."),
    store.url === undefined ? checkDataFolder(data_dir) : checkStore,
    ...plugins.filter((plugin) => plugin.isEnabled(settings)).flatMap((plugin) => plugin.checks),
  ]
  return Effect.provideService(Check.all(checks), Settings, settings)
}
