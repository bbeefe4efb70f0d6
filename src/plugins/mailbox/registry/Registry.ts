import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { quote } from "../../../lib/schema/nearest.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { Actors } from "../Actors.ts"
import { mailboxError } from "../MailboxError.ts"
import { Address, type Handlers, inboxOf, type Input, type Requester } from "../protocol.ts"
import { mailboxSettings } from "../settings.ts"
import { type Agent, sessionOf, withHeartbeat } from "./Agent.ts"
import { Directory } from "./Directory.ts"
import { discover } from "./discover.ts"
import { cardMailbox } from "./profile.ts"

const isAddress = Schema.is(Address)

const ownedByAnotherKey = (reason: "conflict" | "forbidden", name: string, next: string) =>
  mailboxError(reason, `agent ${quote(name)} was registered by another key`, next)

const notYours = (name: string) => ownedByAnotherKey("forbidden", name, "Use the key that registered it.")

/** The mailbox that a registration advertises: the one given, the card's, or the caller's inbox. */
const mailboxFor = (
  { ask }: Actors["Service"],
  { mailbox, payload }: Input<"register">,
  { key, agent }: Requester,
) => {
  const named = mailbox ?? cardMailbox(payload)
  if (named === undefined) {
    // Advertising an inbox that another key holds would send this agent's mail to that key.
    return ask(inboxOf(agent), {
      step: ({ name, state }) =>
        Effect.succeed(state && (state.head.shared || (state.head.owner ?? key) === key) ? name : null),
    })
  }
  return isAddress(named)
    ? Effect.succeed(named)
    : Effect.fail(
        mailboxError(
          "invalid",
          `the card's mailbox ${quote(named)} is not an address`,
          "Pass mailbox, in lowercase letters, digits and dots.",
        ),
      )
}

/** Gives the function that holds a place for a name until its Scope closes, unless the registry is full. */
const makeReserveName = Effect.gen(function* () {
  const { max_agents } = yield* mailboxSettings.read
  const directory = yield* Directory
  /** New names on their way to the store, which count against the limit already. */
  const reserved = new Set<string>()

  return Effect.fnUntraced(function* (name: string) {
    yield* directory.refresh
    if (directory.listings.has(name)) return
    const isFull = () =>
      directory.listings.size +
        [...reserved].filter((each) => each !== name && !directory.listings.has(each)).length >=
      max_agents
    if (isFull()) yield* directory.sweep
    if (isFull()) {
      return yield* mailboxError(
        "full",
        `the registry has ${max_agents} agents, which is the limit`,
        "Unregister one, or ask an operator to raise mailbox.max_agents.",
      )
    }
    yield* Effect.acquireRelease(
      Effect.sync(() => reserved.add(name)),
      () => Effect.ignore(directory.refresh, { log: "Warn" }).pipe(Effect.map(() => reserved.delete(name))),
    )
  })
})

/** The four mq9 commands that act on the registry of agents. */
export class Registry extends Context.Service<
  Registry,
  Handlers<"register" | "unregister" | "report" | "discover">
>()("mqdesk/mailbox/Registry") {
  static readonly layer = Layer.effect(
    Registry,
    Effect.gen(function* () {
      const directory = yield* Directory
      const actors = yield* Actors
      const reserveName = yield* makeReserveName
      yield* Jobs.repeat("remove expired agents", "1 minute", directory.sweep)

      return {
        register: Effect.fnUntraced(function* (input, requester) {
          const { name, payload, tags = [] } = input
          const mailbox = yield* mailboxFor(actors, input, requester)
          yield* reserveName(name)
          const now = yield* Clock.currentTimeMillis
          yield* directory.change(name, (current) => {
            if (current && current.owner !== requester.key)
              return Effect.fail(ownedByAnotherKey("conflict", name, "Choose another name."))
            const holders = requester.presence ? (current?.holders ?? []) : null
            const agent: Agent = {
              payload,
              mailbox,
              tags,
              owner: requester.key,
              label: requester.agent,
              seenAt: now,
              holders,
            }
            return Effect.succeed(withHeartbeat(agent, sessionOf(requester), now))
          })
          const hint = "Others can't write to it yet. Call create_mailbox, then register again with mailbox."
          return { name, registered: true, mailbox, ...(mailbox === null && { hint }) }
        }, Effect.scoped),

        unregister: ({ name }, { key }) =>
          directory
            .change(name, (current) =>
              current && current.owner !== key ? Effect.fail(notYours(name)) : Effect.undefined,
            )
            .pipe(Effect.map((before) => ({ name, unregistered: before !== undefined }))),

        report: Effect.fnUntraced(function* ({ name, report_info }, requester) {
          const now = yield* Clock.currentTimeMillis
          yield* directory.change(name, (current) => {
            if (!current)
              return Effect.fail(
                mailboxError("not_found", `agent ${quote(name)} is not registered`, "Register it first."),
              )
            if (current.owner !== requester.key) return Effect.fail(notYours(name))
            return Effect.succeed({
              ...withHeartbeat(current, sessionOf(requester), now),
              ...(report_info !== undefined && { report: report_info }),
            })
          })
          return { name }
        }),

        discover: (input) => discover(directory, input),
      }
    }),
  )
}
