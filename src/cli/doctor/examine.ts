import * as Effect from "effect/Effect"
import { Settings } from "../../config/Settings.ts"
import * as Check from "../../toolkit/Check.ts"
import { checkPort } from "../../toolkit/checkPort.ts"
import type { Plugins } from "../plugins.ts"
import { checkDataFolder } from "./dataFolder.ts"
import { checkIssuer } from "./oauth.ts"
import { checkRecords } from "./records.ts"
import { checkSpace } from "./space.ts"
import { checkStore } from "./store.ts"
import { checkTls } from "./tls.ts"

/** Runs every check that these settings call for, all at once. */
export const examine = Effect.fnUntraced(function* (settings: Settings["Service"], plugins: Plugins) {
  const { http, oauth, store, data_dir } = settings
  const checkState = yield* Effect.cached(
    store.url === undefined ? checkDataFolder(data_dir, plugins) : checkStore,
  )
  const checks = [
    checkTls,
    checkPort("http port", http, "Choose another with --port or --host."),
    oauth.issuer === undefined ? Check.none : checkIssuer(oauth.issuer, oauth.jwks_url),
    checkState,
    ...plugins.filter((plugin) => plugin.isEnabled(settings)).flatMap((plugin) => plugin.checks),
    // A store that is out of reach is one finding, not two.
    Effect.flatMap(checkState, (findings) =>
      findings.every(({ ok }) => ok) ? Check.all([checkSpace(settings), checkRecords(plugins)]) : Check.none,
    ),
  ]
  return yield* Effect.provideService(Check.all(checks), Settings, settings)
})
