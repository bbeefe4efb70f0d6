import { randomBytes } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { nearest } from "../../lib/schema/nearest.ts"
import * as Jobs from "../../toolkit/Jobs.ts"
import { Actors } from "./Actors.ts"
import { MailboxError, unavailable } from "./MailboxError.ts"
import { type Handlers, inboxOf, type Input, type Requester } from "./protocol.ts"
import type { Group } from "./rules/state.ts"
import { ack } from "./steps/ack.ts"
import { fetch, type Fetched, undoFetch } from "./steps/fetch.ts"
import { create, openForReading } from "./steps/open.ts"
import { query } from "./steps/query.ts"
import { marksOf, send } from "./steps/send.ts"
import { MailStore, type Scan } from "./store/MailStore.ts"

type Ask = Actors["Service"]["ask"]
type Store = MailStore["Service"]

/** Adds similar names to the error for a mailbox that doesn't exist. */
const suggestNames = Effect.fnUntraced(function* (store: Store, error: MailboxError) {
  const { reason, message, next, missingMailbox } = error
  if (missingMailbox === undefined) return yield* error
  const names = yield* Effect.mapError(store.names, unavailable)
  const similar = nearest(missingMailbox, names).filter((name) => name !== missingMailbox)
  if (similar.length === 0) return yield* error
  const question = `did you mean ${similar.join(" or ")}?`
  return yield* new MailboxError({ reason, message: `${message}; ${question}`, next, missingMailbox })
})

const fetchMail = (ask: Ask, input: Input<"fetch">, requester: Requester) => {
  const name = input.mail_address ?? inboxOf(requester.agent)
  const groupName = input.ungrouped ? "" : (input.group_name ?? requester.agent)
  let resumed: Group | undefined
  const wait = {
    // An ungrouped fetch waits alone, under a name that no group can have.
    queue: input.ungrouped ? `\n${randomBytes(8).toString("hex")}` : groupName,
    isEmpty: ({ leases }: Fetched) => leases.length === 0,
    giveUp: Effect.timeoutOption(requester.stopping, input.wait_seconds * 1000),
    onParked: ({ group }: Fetched) => (resumed = group),
  }
  const fetched = ask(name, {
    step: (transaction) => fetch(input, requester, groupName, resumed)(transaction),
    ...(input.wait_seconds > 0 && { wait }),
    onResult: (result) => {
      if (result.leases.length === 0 || input.ungrouped) return
      const undo = ask(name, { step: undoFetch(result, input.auto_ack) })
      requester.ifUndelivered(Effect.ignore(undo, { log: "Warn" }))
    },
  })
  return Effect.map(fetched, (result) => result.output)
}

const queryMail = Effect.fnUntraced(function* (
  ask: Ask,
  store: Store,
  input: Input<"query">,
  requester: Requester,
) {
  const name = input.mail_address ?? inboxOf(requester.agent)
  const view = yield* ask(name, {
    step: (transaction) =>
      Effect.map(openForReading(transaction, requester), (state) => ({
        name,
        state,
        moment: { now: transaction.now, maxDeliveries: transaction.maxDeliveries },
      })),
  })
  const reader = { scan: (scan: Scan) => store.scan(view.state.head.uid, scan) }
  return yield* Effect.mapError(query(reader, view, input, input.group_name ?? requester.agent), unavailable)
})

const deleteMail = (ask: Ask, { mail_address, msg_id }: Input<"delete">, requester: Requester) =>
  ask(mail_address, {
    step: Effect.fnUntraced(function* (transaction) {
      const state = yield* openForReading(transaction, requester)
      const mail = yield* transaction.get(msg_id)
      if (mail !== undefined) transaction.remove(state, [mail])
      return { msg_id, deleted: mail !== undefined }
    }),
  })

/** The six mq9 commands that act on a mailbox. */
export class Mailboxes extends Context.Service<
  Mailboxes,
  Handlers<"create" | "send" | "fetch" | "ack" | "query" | "delete">
>()("mqdesk/mailbox/Mailboxes") {
  static readonly layer = Layer.effect(
    Mailboxes,
    Effect.gen(function* () {
      const { ask } = yield* Actors
      const store = yield* MailStore
      const withSuggestions = <A>(command: Effect.Effect<A, MailboxError>) =>
        Effect.catch(command, (error) => suggestNames(store, error))

      return {
        create: (input, requester) =>
          ask(input.name ?? randomBytes(12).toString("hex"), { step: create(input, requester) }),
        send: (input, requester) =>
          withSuggestions(
            ask(input.mail_address, { step: send(input, requester), marks: marksOf(input, requester) }),
          ),
        fetch: (input, requester) => withSuggestions(fetchMail(ask, input, requester)),
        ack: (input, requester) =>
          withSuggestions(
            ask(input.mail_address ?? inboxOf(requester.agent), {
              step: ack(input, requester, input.group_name ?? requester.agent),
            }),
          ),
        query: (input, requester) => withSuggestions(queryMail(ask, store, input, requester)),
        delete: (input, requester) => withSuggestions(deleteMail(ask, input, requester)),
      }
    }),
  )
}

/** An actor removes what has expired before it runs any command, so an empty command is enough. */
const sweep = Effect.gen(function* () {
  const { ask } = yield* Actors
  const store = yield* MailStore
  const names = yield* store.namesToSweep(yield* Clock.currentTimeMillis)
  yield* Effect.forEach(names, (name) => ask(name, { step: () => Effect.void }), {
    concurrency: 32,
    discard: true,
  })
})

/** Frees the space of expired mail and mailboxes that nobody visits. Reads never see them either way. */
export const sweeper = Layer.effectDiscard(Jobs.repeat("remove expired mail", "1 minute", sweep))
