import * as Command from "effect/cli/Command"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { failed, passed } from "../../toolkit/Check.ts"
import { StartupError } from "../../lib/StartupError.ts"
import { brokerFlags, configFlag, loadSettings, serviceFlags, stateFlags } from "../settingsFlags.ts"

export const doctor = Command.make(
  "doctor",
  { config: configFlag, settings: { ...serviceFlags, ...stateFlags, ...brokerFlags } },
  Effect.fnUntraced(function* (input) {
    // Loaded here, so that other commands don't pay for every broker's client.
    const { examine } = yield* Effect.promise(() => import("./examine.ts"))
    const findings = yield* Effect.matchEffect(loadSettings(input), {
      onFailure: ({ message }) => Effect.succeed([failed("settings", message, "See docs/settings.md.")]),
      onSuccess: (settings) =>
        Effect.map(examine(settings), (rest) => [passed("settings", "valid"), ...rest]),
    })
    for (const { ok, subject, detail } of findings)
      yield* Console.log(`${ok ? "ok  " : "FAIL"}  ${`${subject}: ${detail}`.replaceAll(/\p{Cc}+/gu, " ")}`)
    const failures = findings.filter(({ ok }) => !ok).length
    if (failures > 0) yield* new StartupError({ message: `${failures} of ${findings.length} checks failed` })
  }),
).pipe(
  Command.withDescription("Check the settings, the state, the ports and every connection; changes nothing"),
  Command.withExamples([
    { command: "mqdesk doctor --config /etc/mqdesk/mqdesk.toml", description: "Check a deployment" },
    { command: "mqdesk doctor --rocketmq main=127.0.0.1:9876", description: "Try a cluster" },
  ]),
)
