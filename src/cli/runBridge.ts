import * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import { bridge } from "./bridge.ts"
import { root, runCommand } from "./commandLine.ts"

/** The command line with the bridge alone, which loads none of the server's modules. */
export const run = () => runCommand(Effect.succeed(Command.withSubcommands(root, [bridge])))
