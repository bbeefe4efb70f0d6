import * as NodeServices from "@effect/platform-node/NodeServices"
import * as CliError from "effect/cli/CliError"
import * as Command from "effect/cli/Command"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { StartupError } from "../lib/StartupError.ts"
import { version } from "../lib/version.ts"

const report = (error: unknown) => {
  // The parser has printed its own errors, and help is no failure.
  const parser = CliError.isCliError(error)
  if (parser && error._tag === "ShowHelp" && error.errors.length === 0) return Effect.void
  process.exitCode = 1
  const parts = ["message", "next"].flatMap((key) =>
    Predicate.hasProperty(error, key) ? String(error[key]) : [],
  )
  return parser
    ? Effect.void
    : Console.error(`mqdesk: ${(parts.join(". ") || String(error)).replaceAll(/\s*\n\s*/g, " ")}`)
}

export const root = Command.make("mqdesk").pipe(
  Command.withDescription("One MCP service through which agents operate and use message brokers"),
  Command.withExamples([{ command: "mqdesk serve", description: "Start with the embedded MQTT broker" }]),
)

/** Runs a command line. A failure prints one line and sets the exit code. */
export const runCommand = <Input, Shared, E>(
  build: Effect.Effect<Command.Command<"mqdesk", Input, Shared, E, NodeServices.NodeServices>, StartupError>,
): Effect.Effect<void> =>
  Effect.flatMap(build, (command) => Command.run(command, { version })).pipe(
    // A mistake in a plugin's declarations is a defect, and still needs only its one line.
    Effect.catchDefect((defect) =>
      defect instanceof StartupError ? Effect.fail(defect) : Effect.die(defect),
    ),
    Effect.catch(report),
    Effect.provide(NodeServices.layer),
  )
