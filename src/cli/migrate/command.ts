import * as Command from "effect/cli/Command"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "../../config/Settings.ts"
import { logging } from "../../runtime/logging.ts"
import { jsonFlag, printRows } from "../../toolkit/CommandLine.ts"
import type { Plugins } from "../plugins.ts"
import { loadSettings, stateInput } from "../settingsFlags.ts"

export const migrate = (plugins: Plugins) =>
  Command.make(
    "migrate",
    { ...stateInput, json: jsonFlag },
    Effect.fnUntraced(function* (input) {
      const { copyFolder } = yield* Effect.promise(() => import("./copyFolder.ts"))
      const settings = yield* loadSettings(plugins, input)
      const { tallies, notes } = yield* Effect.provide(
        copyFolder(plugins),
        Layer.merge(Layer.succeed(Settings, settings), logging(settings.log)),
      )
      yield* printRows(tallies, input.json, "There is nothing to copy.")
      for (const note of notes) yield* Console.error(note)
    }),
  ).pipe(
    Command.withDescription("Copy a data folder into NATS JetStream; safe to run again"),
    Command.withExamples([
      {
        command: "mqdesk migrate --data-dir ./data --store nats://localhost:4222",
        description: "With the service stopped",
      },
    ]),
  )
