// One subject for each command of the Mq9 group.
import * as Effect from "effect/Effect"
import type * as RpcGroup from "effect/rpc/RpcGroup"
import * as Struct from "effect/Struct"
import { type MailboxError, refusal } from "../MailboxError.ts"
import { Mailboxes } from "../Mailboxes.ts"
import type { Input, Mq9, Requester } from "../protocol.ts"
import { Directory } from "../registry/Directory.ts"
import { Registry } from "../registry/Registry.ts"
import { budgetFor, fitting, tooLarge } from "./messages.ts"
import * as Requests from "./requests.ts"
import { mq9Settings } from "./settings.ts"

/** No API key's name can start with a dollar sign. */
export const nativeKey = "$mq9"

export interface Exchange extends Requests.Request {
  readonly requester: Requester
  readonly maxPayload: number
  /** Runs and forgets what the handlers have registered with `ifUndelivered`. */
  readonly undo: Effect.Effect<void>
}

export interface Route {
  /** After `$mq9.AI.`; one that ends in a dot is followed by an address. */
  readonly subject: string
  readonly access: "read" | "write"
  readonly answer: (exchange: Exchange) => Effect.Effect<object, MailboxError>
}

export const makeRoutes = Effect.gen(function* () {
  const { base64_payloads } = yield* mq9Settings.read
  const mailboxes = yield* Mailboxes
  const registry = yield* Registry
  const directory = yield* Directory

  const namesAt = (mailbox: string) =>
    Effect.map(directory.refresh, () =>
      [...directory.listings.values()]
        .filter(({ agent }) => agent.mailbox === mailbox && agent.owner === nativeKey)
        .map(({ name }) => name),
    )

  const fetchWhatFits = (input: Input<"fetch">, exchange: Exchange): Effect.Effect<object, MailboxError> =>
    Effect.flatMap(mailboxes.fetch(input, exchange.requester), ({ messages: taken, hint }) => {
      const messages = fitting(taken, exchange.maxPayload, base64_payloads)
      const [first] = taken
      if (first && messages.length === 0 && input.ungrouped)
        return Effect.fail(tooLarge(first, exchange.maxPayload, "A later from_id reads past it."))
      // It keeps its lease, like a message whose handler failed, so that the mail behind it can pass.
      if (first && messages.length === 0 && taken.length === 1)
        return Effect.fail(tooLarge(first, exchange.maxPayload, "Fetch again for the mail behind it."))
      if (messages.length === taken.length || input.ungrouped) return Effect.succeed({ messages, hint })
      const fewer = {
        ...Struct.omit(input, ["reset_to"]),
        max_messages: messages.length || 1,
        wait_seconds: 0,
      }
      return Effect.andThen(exchange.undo, () => fetchWhatFits(fewer, exchange))
    })

  const route = <A>(
    subject: string,
    access: Route["access"],
    read: (request: Requests.Request, lookUp: typeof namesAt) => Effect.Effect<A, MailboxError>,
    run: (input: A, exchange: Exchange) => Effect.Effect<object, MailboxError>,
  ): Route => ({
    subject,
    access,
    answer: (exchange) => Effect.flatMap(read(exchange, namesAt), (input) => run(input, exchange)),
  })

  return {
    create: route("MAILBOX.CREATE", "write", Requests.create, (input, { requester }) =>
      Effect.flatMap(mailboxes.create(input, requester), ({ created, mail_address }) =>
        created
          ? Effect.succeed({ mail_address })
          : Effect.fail(
              refusal(
                "conflict",
                `mailbox ${mail_address} already exists`,
                "Use it, or choose another name.",
              ),
            ),
      ),
    ),
    send: route("MSG.SEND.", "write", Requests.send, (input, { requester }) =>
      mailboxes.send(input, requester),
    ),
    fetch: route("MSG.FETCH.", "write", Requests.fetch, (input, exchange) =>
      fetchWhatFits({ ...input, max_bytes: budgetFor(exchange.maxPayload) }, exchange),
    ),
    ack: route("MSG.ACK.", "write", Requests.ack, (input, { requester }) =>
      Effect.as(mailboxes.ack(input, requester), {}),
    ),
    query: route("MSG.QUERY.", "read", Requests.query, (input, { requester, maxPayload }) =>
      Effect.flatMap(mailboxes.query({ ...input, max_bytes: budgetFor(maxPayload) }, requester), (found) => {
        const messages = fitting(found.messages, maxPayload, base64_payloads)
        const left = found.messages[messages.length]
        return left && messages.length === 0
          ? Effect.fail(tooLarge(left, maxPayload, "A later from_id reads past it."))
          : Effect.succeed({ messages, next_id: left?.msg_id ?? found.next_id })
      }),
    ),
    delete: route("MSG.DELETE.", "write", Requests.remove, (input, { requester }) =>
      mailboxes.delete(input, requester),
    ),
    register: route("AGENT.REGISTER", "write", Requests.register, (input, { requester }) =>
      Effect.as(registry.register(input, requester), {}),
    ),
    unregister: route("AGENT.UNREGISTER", "write", Requests.unregister, (inputs, { requester }) =>
      Effect.as(
        Effect.forEach(inputs, (input) => registry.unregister(input, requester)),
        {},
      ),
    ),
    report: route("AGENT.REPORT", "write", Requests.report, (inputs, { requester }) =>
      Effect.as(
        Effect.forEach(inputs, (input) => registry.report(input, requester)),
        {},
      ),
    ),
    discover: route("AGENT.DISCOVER", "read", Requests.discover, (input, { requester, maxPayload }) =>
      Effect.map(
        registry.discover({ ...input, max_bytes: budgetFor(maxPayload) }, requester),
        Struct.omit(["hint"]),
      ),
    ),
  } satisfies Record<RpcGroup.Rpcs<typeof Mq9>["_tag"], Route>
})
