import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { StartupError } from "../../lib/StartupError.ts"
import { type CommandLine, jsonFlag, printRows } from "../../toolkit/CommandLine.ts"
import type { Actors } from "./Actors.ts"
import type * as Operator from "./operator.ts"
import type { MailStore } from "./store/MailStore.ts"

const mailbox = Argument.String("mailbox").pipe(Argument.withDescription("The mailbox's address"))

/** Loads the mailbox code only when one of these commands runs, and not at every start of the program. */
const withOperator = <A, E, R>(use: (operator: typeof Operator) => Effect.Effect<A, E, R | Actors>) =>
  Effect.flatMap(
    Effect.promise(() => import("./operator.ts")),
    (operator) => Effect.provide(use(operator), operator.layer),
  )

const list = ({ stateInput, withState }: CommandLine<MailStore>) =>
  Command.make("list", { ...stateInput, mailbox: Argument.optional(mailbox), json: jsonFlag }, (input) =>
    withState(
      input,
      withOperator((operator) =>
        Option.isSome(input.mailbox)
          ? Effect.flatMap(operator.listGroups(input.mailbox.value), (rows) =>
              printRows(rows, input.json, "No group has read it."),
            )
          : Effect.flatMap(operator.listMailboxes, (rows) =>
              printRows(rows, input.json, "There are no mailboxes."),
            ),
      ),
    ),
  ).pipe(
    Command.withDescription("List the mailboxes with their depth, or one mailbox's groups"),
    Command.withExamples([
      { command: "mqdesk mailboxes list team.tasks", description: "See who reads a mailbox" },
    ]),
  )

const remove = ({ stateInput, changeState }: CommandLine<MailStore>) =>
  Command.make(
    "delete",
    {
      ...stateInput,
      mailbox,
      message: Flag.Int("message").pipe(
        Flag.withDescription("Delete the message with this msg_id"),
        Flag.optional,
      ),
      group: Flag.String("group").pipe(
        Flag.withDescription("Delete this group's position and leases"),
        Flag.optional,
      ),
      all: Flag.Boolean("all").pipe(
        Flag.withDescription("Delete the mailbox with all its mail"),
        Flag.withDefault(false),
      ),
    },
    Effect.fnUntraced(function* (input) {
      const [target, another]: Array<Operator.Target> = [
        ...Option.toArray(input.message).map((message) => ({ message })),
        ...Option.toArray(input.group).map((group) => ({ group })),
        ...(input.all ? ["mailbox" as const] : []),
      ]
      if (target === undefined || another !== undefined) {
        return yield* new StartupError({
          message: "say what to delete with one of --message, --group and --all",
        })
      }
      yield* changeState(
        input,
        { operation: "mailboxes delete", targets: [input.mailbox] },
        withOperator((operator) => operator.remove(input.mailbox, target)),
      )
      return yield* Console.log("Deleted.")
    }),
  ).pipe(
    Command.withDescription("Delete a message, a group or a mailbox"),
    Command.withExamples([
      { command: "mqdesk mailboxes delete team.tasks --group old", description: "Remove an abandoned group" },
    ]),
  )

export const mailboxesCommand = (commandLine: CommandLine<MailStore>) =>
  Command.make("mailboxes").pipe(
    Command.withDescription("Inspect and clean up agent mailboxes, whether or not the service is running"),
    Command.withExamples([{ command: "mqdesk mailboxes list", description: "See every mailbox's depth" }]),
    Command.withSubcommands([list(commandLine), remove(commandLine)]),
  )
