import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import type { Subcommand } from "../toolkit/Plugin.ts"
import { backup, restore } from "./backup/commands.ts"
import { bridge } from "./bridge.ts"
import { root, runCommand } from "./commandLine.ts"
import { doctor } from "./doctor/command.ts"
import { keys } from "./keys.ts"
import { migrate } from "./migrate/command.ts"
import { checkDeclarations, type Extension, type Plugins, withBuiltIn } from "./plugins.ts"
import { discard } from "./records/discard.ts"
import { runProcess } from "./runProcess.ts"
import { serve } from "./serve.ts"
import { stdio } from "./stdio.ts"
import { commandLineFor } from "./withState.ts"

const commandOf = Effect.fnUntraced(function* (plugins: Plugins) {
  const commands: ReadonlyArray<Subcommand> = [
    serve(plugins),
    stdio(plugins),
    bridge,
    keys(plugins),
    ...plugins.flatMap((plugin) => plugin.commands?.(commandLineFor(plugins, plugin)) ?? []),
    doctor(plugins),
    discard(plugins),
    backup(plugins),
    restore(plugins),
    migrate(plugins),
  ]
  const commandNames = commands.map(({ name }) => name)
  yield* checkDeclarations(plugins, commandNames)
  return Command.withSubcommands(root, commands)
})

/** The `mqdesk` command line, with any plugins of one's own. */
export const run = (...extensions: ReadonlyArray<Extension<unknown>>): Effect.Effect<void> =>
  runCommand(commandOf(withBuiltIn(extensions)))

/** Runs that command line as the whole process, with its signals and exit code. */
export const runMain = (...extensions: ReadonlyArray<Extension<unknown>>): void =>
  runProcess(run(...extensions))
