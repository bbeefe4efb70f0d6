import { randomBytes } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import { nearest } from "../../lib/schema/nearest.ts"
import { Actors } from "./Actors.ts"
import { type MailboxError, refusal, unavailable } from "./MailboxError.ts"
import { type Handlers, inboxOf } from "./protocol.ts"
import type { Group } from "./rules/state.ts"
import { ack } from "./steps/ack.ts"
import { fetch, type Fetched, unfetch } from "./steps/fetch.ts"
import { create, readable } from "./steps/open.ts"
import { query } from "./steps/query.ts"
import { marksOf, send } from "./steps/send.ts"
import { MailStore } from "./store/MailStore.ts"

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

      const suggesting = <A>(name: string, asked: Effect.Effect<A, MailboxError>) =>
        Effect.catch(asked, (error) =>
          error.reason !== "not_found" || !error.message.endsWith("does not exist")
            ? Effect.fail(error)
            : Effect.flatMap(Effect.mapError(store.names, unavailable), (names) => {
                const near = nearest(name, names).filter((each) => each !== name)
                return Effect.fail(
                  near.length === 0
                    ? error
                    : refusal(
                        error.reason,
                        `${error.message}; did you mean ${near.join(" or ")}?`,
                        error.next,
                      ),
                )
              }),
        )

      return {
        create: (input, requester) =>
          ask(input.name ?? randomBytes(12).toString("hex"), { step: create(input, requester) }),

        send: (input, requester) =>
          suggesting(
            input.mail_address,
            ask(input.mail_address, { step: send(input, requester), marks: marksOf(input, requester) }),
          ),

        fetch: (input, requester) => {
          const name = input.mail_address ?? inboxOf(requester.agent)
          const groupName = input.ungrouped ? "" : (input.group_name ?? requester.agent)
          let resumed: Group | undefined
          const wait = {
            queue: input.ungrouped ? `\n${randomBytes(8).toString("hex")}` : groupName,
            empty: ({ leases }: Fetched) => leases.length === 0,
            giveUp: Effect.timeoutOption(requester.stopping, input.wait_seconds * 1000),
            onParked: ({ group }: Fetched) => (resumed = group),
          }
          const fetched = ask(name, {
            step: (transaction) => fetch(input, requester, groupName, resumed)(transaction),
            ...(input.wait_seconds > 0 && { wait }),
            onResult: (result) => {
              if (result.leases.length === 0 || input.ungrouped) return
              requester.ifUndelivered(
                Effect.ignore(ask(name, { step: unfetch(result, input.auto_ack) }), { log: "Warn" }),
              )
            },
          })
          return suggesting(
            name,
            Effect.map(fetched, (result) => result.output),
          )
        },

        ack: (input, requester) => {
          const name = input.mail_address ?? inboxOf(requester.agent)
          return suggesting(
            name,
            ask(name, { step: ack(input, requester, input.group_name ?? requester.agent) }),
          )
        },

        query: Effect.fnUntraced(function* (input, requester) {
          const name = input.mail_address ?? inboxOf(requester.agent)
          const view = yield* suggesting(
            name,
            ask(name, {
              step: (transaction) =>
                Effect.map(readable(transaction, requester), (state) => ({
                  name,
                  state,
                  moment: { now: transaction.now, maxDeliveries: transaction.maxDeliveries },
                })),
            }),
          )
          const reader = {
            scan: (scan: Parameters<typeof store.scan>[1]) => store.scan(view.state.head.uid, scan),
          }
          return yield* Effect.mapError(
            query(reader, view, input, input.group_name ?? requester.agent),
            unavailable,
          )
        }),

        delete: ({ mail_address, msg_id }, requester) =>
          suggesting(
            mail_address,
            ask(mail_address, {
              step: Effect.fnUntraced(function* (transaction) {
                const state = yield* readable(transaction, requester)
                const mail = yield* transaction.get(msg_id)
                if (mail !== undefined) transaction.remove(state, [mail])
                return { msg_id, deleted: mail !== undefined }
              }),
            }),
          ),
      }
    }),
  )
}

/** Frees the space of expired mail and mailboxes that nobody visits. Reads never see them either way. */
export const sweeper = Layer.effectDiscard(
  Effect.gen(function* () {
    const { ask } = yield* Actors
    const store = yield* MailStore
    yield* Clock.currentTimeMillis.pipe(
      Effect.flatMap(store.namesToSweep),
      Effect.flatMap(
        Effect.forEach((name: string) => ask(name, { step: () => Effect.void }), {
          concurrency: 32,
          discard: true,
        }),
      ),
      Effect.ignore({ log: "Warn" }),
      Effect.repeat(Schedule.spaced("1 minute")),
      Effect.forkScoped,
    )
  }),
)
