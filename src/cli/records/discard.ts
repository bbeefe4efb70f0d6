import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { AuditLog } from "../../access/audit/AuditLog.ts"
import { auditCommand } from "../../access/audit/command.ts"
import { describePlace } from "../../store/unreadable.ts"
import type { Plugins } from "../plugins.ts"
import { stateInput } from "../settingsFlags.ts"
import { openState } from "../withState.ts"

export const discard = (plugins: Plugins) =>
  Command.make(
    "discard",
    {
      ...stateInput,
      bucket: Argument.String("bucket").pipe(Argument.withDescription("Where doctor says the record is")),
      key: Argument.String("key").pipe(Argument.withDescription("The record, as doctor names it")),
    },
    Effect.fnUntraced(function* (input) {
      // Loaded here, so that other commands don't pay for the NATS client.
      const { removeUnreadable } = yield* Effect.promise(() => import("./remove.ts"))
      const change = { operation: "discard", targets: [input.bucket.slice(0, 128)] }
      const command = AuditLog.use((audit) => auditCommand(audit, change, removeUnreadable(plugins, input)))
      yield* openState({ plugins, owners: [] }, input, command)
      yield* Console.log(`Discarded ${describePlace(input)}.`)
    }),
  ).pipe(
    Command.withDescription("Remove a stored record that can't be read"),
    Command.withExamples([
      { command: "mqdesk discard agents planner", description: "One that doctor named" },
    ]),
  )
