import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { StartupError } from "../../lib/StartupError.ts"
import { type CommandLine, jsonFlag, printRows } from "../../toolkit/CommandLine.ts"
import type * as Operator from "./operator.ts"
import type * as Ownership from "./operatorOwnership.ts"
import type { MailStore } from "./store/MailStore.ts"

const mailbox = Argument.String("mailbox").pipe(Argument.withDescription("The mailbox's address"))

/** Loads the mailbox code only when one of these commands runs, and not at every start of the program. */
const withOperator = <A, E, R>(
  use: (operator: typeof Operator) => Effect.Effect<A, E, R | Operator.Services>,
) =>
  Effect.flatMap(
    Effect.promise(() => import("./operator.ts")),
    (operator) => Effect.provide(use(operator), operator.layer),
  )

const withOwnership = <A, E>(use: (operator: typeof Ownership) => Effect.Effect<A, E, Operator.Services>) =>
  withOperator(() =>
    Effect.flatMap(
      Effect.promise(() => import("./operatorOwnership.ts")),
      use,
    ),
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

const newOwner = Argument.String("key").pipe(Argument.withDescription("The name of the key that gets it"))

const transfer = ({ stateInput, changeState }: CommandLine<MailStore>) =>
  Command.make("transfer", { ...stateInput, mailbox, key: newOwner }, (input) =>
    changeState(
      input,
      { operation: "mailboxes transfer", targets: [input.mailbox, input.key] },
      withOwnership((operator) => operator.transferMailbox(input.mailbox, input.key)),
    ).pipe(Effect.andThen(Console.log("Transferred."))),
  ).pipe(
    Command.withDescription("Give a mailbox, with its mail, to another key"),
    Command.withExamples([
      { command: "mqdesk mailboxes transfer team.tasks carol", description: "Make carol the owner" },
    ]),
  )

export const mailboxesCommand = (commandLine: CommandLine<MailStore>) =>
  Command.make("mailboxes").pipe(
    Command.withDescription("Inspect and clean up agent mailboxes, whether or not the service is running"),
    Command.withExamples([{ command: "mqdesk mailboxes list", description: "See every mailbox's depth" }]),
    Command.withSubcommands([list(commandLine), transfer(commandLine), remove(commandLine)]),
  )

const agent = Argument.String("agent").pipe(Argument.withDescription("The agent's name"))

const listAgents = ({ stateInput, withState }: CommandLine<MailStore>) =>
  Command.make("list", { ...stateInput, json: jsonFlag }, (input) =>
    Effect.flatMap(
      withState(
        input,
        withOwnership((operator) => operator.listAgents),
      ),
      (rows) => printRows(rows, input.json, "No agent name is in use."),
    ),
  ).pipe(
    Command.withDescription("List the agent names in use, with their owners and inboxes"),
    Command.withExamples([{ command: "mqdesk agents list", description: "See who holds which name" }]),
  )

const transferAgent = ({ stateInput, changeState }: CommandLine<MailStore>) =>
  Command.make("transfer", { ...stateInput, agent, key: newOwner }, (input) =>
    changeState(
      input,
      { operation: "agents transfer", targets: [input.agent, input.key] },
      withOwnership((operator) => operator.transferAgent(input.agent, input.key)),
    ).pipe(Effect.andThen(Console.log("Transferred."))),
  ).pipe(
    Command.withDescription("Give an agent name, with its inbox and mail, to another key"),
    Command.withExamples([
      { command: "mqdesk agents transfer scout carol", description: "Let carol be scout" },
    ]),
  )

const removeAgent = ({ stateInput, changeState }: CommandLine<MailStore>) =>
  Command.make("delete", { ...stateInput, agent }, (input) =>
    changeState(
      input,
      { operation: "agents delete", targets: [input.agent] },
      withOwnership((operator) => operator.removeAgent(input.agent)),
    ).pipe(Effect.andThen(Console.log("Deleted."))),
  ).pipe(
    Command.withDescription("Unregister an agent and free its name. Its inbox stays with its owner"),
    Command.withExamples([{ command: "mqdesk agents delete scout", description: "Free the name scout" }]),
  )

export const agentsCommand = (commandLine: CommandLine<MailStore>) =>
  Command.make("agents").pipe(
    Command.withDescription("Inspect, transfer and free agent names, whether or not the service is running"),
    Command.withExamples([{ command: "mqdesk agents list", description: "See who holds which name" }]),
    Command.withSubcommands([listAgents(commandLine), transferAgent(commandLine), removeAgent(commandLine)]),
  )
