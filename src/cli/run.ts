import * as NodeServices from "@effect/platform-node/NodeServices"
import * as CliError from "effect/cli/CliError"
import * as Command from "effect/cli/Command"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type { Extension } from "../app.ts"
import { version } from "../version.ts"
import { keys } from "./keys.ts"
import { mailboxes } from "./mailboxes.ts"
import { serve } from "./serve.ts"

const report = (error: unknown) => {
  // The parser has printed its own errors, and help is no failure.
  const parser = CliError.isCliError(error)
  if (parser && error._tag === "ShowHelp" && error.errors.length === 0) return Effect.void
  process.exitCode = 1
  const message = Predicate.hasProperty(error, "message") ? error.message : error
  return parser ? Effect.void : Console.error(`mqdesk: ${String(message).replaceAll(/\s*\n\s*/g, " ")}`)
}

/** The `mqdesk` command line, with any toolsets of one's own. A failure prints one line and sets the exit code. */
export const run = <E = never>(extension: Extension<E> = Layer.empty): Effect.Effect<void> =>
  Command.make("mqdesk").pipe(
    Command.withDescription("One MCP service through which agents operate and use message brokers"),
    Command.withSubcommands([serve(extension), keys, mailboxes]),
    Command.run({ version }),
    Effect.catch(report),
    Effect.provide(NodeServices.layer),
  )
