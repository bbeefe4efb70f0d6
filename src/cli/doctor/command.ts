import * as Command from "effect/cli/Command"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { StartupError } from "../../lib/StartupError.ts"
import { failed, passed } from "../../toolkit/Check.ts"
import type { Plugins } from "../plugins.ts"
import { loadSettings, serveInput } from "../settingsFlags.ts"

export const doctor = (plugins: Plugins) =>
  Command.make(
    "doctor",
    serveInput(plugins),
    Effect.fnUntraced(function* (input) {
      // Loaded here, so that other commands don't pay for the NATS client.
      const { examine } = yield* Effect.promise(() => import("./examine.ts"))
      const findings = yield* Effect.matchEffect(loadSettings(plugins, input), {
        onFailure: ({ message }) => Effect.succeed([failed("settings", message, "See docs/settings.md.")]),
        onSuccess: (settings) =>
          Effect.map(examine(settings, plugins), (rest) => [passed("settings", "valid"), ...rest]),
      })
      for (const { ok, subject, detail } of findings)
        yield* Console.log(`${ok ? "ok  " : "FAIL"}  ${`${subject}: ${detail}`.replaceAll(/\p{Cc}+/gu, " ")}`)
      const failures = findings.filter(({ ok }) => !ok).length
      if (failures > 0)
        yield* new StartupError({ message: `${failures} of ${findings.length} checks failed` })
    }),
  ).pipe(
    Command.withDescription("Check the settings, the state, the ports and every connection; changes nothing"),
    Command.withExamples([
      { command: "mqdesk doctor --config /etc/mqdesk/mqdesk.toml", description: "Check a deployment" },
      { command: "mqdesk doctor --rocketmq main=127.0.0.1:9876", description: "Try a cluster" },
    ]),
  )
