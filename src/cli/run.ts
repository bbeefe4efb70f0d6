import * as Command from "effect/cli/Command"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Extension } from "../app.ts"
import { backup, restore } from "./backup.ts"
import { bridge } from "./bridge.ts"
import { root, runCommand } from "./commandLine.ts"
import { doctor } from "./doctor/command.ts"
import { keys } from "./keys.ts"
import { mailboxes } from "../plugins/mailbox/commands.ts"
import { migrate } from "./migrate/command.ts"
import { runProcess } from "./runProcess.ts"
import { serve } from "./serve.ts"
import { stdio } from "./stdio.ts"

/** The `mqdesk` command line, with any toolsets of one's own. */
export const run = <E = never>(extension: Extension<E> = Layer.empty): Effect.Effect<void> =>
  runCommand(
    Command.withSubcommands(root, [
      serve(extension),
      stdio(extension),
      bridge,
      keys,
      mailboxes,
      doctor,
      backup,
      restore,
      migrate,
    ]),
  )

/** Runs that command line as the whole process, with its signals and exit code. */
export const runMain = <E = never>(extension: Extension<E>): void => runProcess(run(extension))
