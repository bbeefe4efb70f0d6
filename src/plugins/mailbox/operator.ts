// What `mqdesk mailboxes` does. It runs beside the service, and commits as any replica does.
import * as Effect from "effect/Effect"
import { Actors } from "./Actors.ts"
import { mailboxError } from "./MailboxError.ts"
import { counts } from "./rules/group.ts"
import { MailStore } from "./store/MailStore.ts"

/** What the functions below need besides the store. */
export const layer = Actors.layer

const mailboxNotFound = (name: string) =>
  mailboxError("not_found", `mailbox ${name} does not exist`, "`mqdesk mailboxes list` shows those that do.")

const describe = (name: string) =>
  Actors.use(({ ask }) =>
    ask(name, {
      step: (transaction) =>
        Effect.sync(() => {
          const { state } = transaction
          if (state === undefined) return undefined
          const { owner, shared, count, bytes } = state.head
          const groups = [...state.groups].map(([group, position]) => ({
            group,
            ...counts(state, position, transaction),
          }))
          return { name, owner, shared, messages: count, bytes, groups }
        }),
    }),
  )

export const listMailboxes = Effect.gen(function* () {
  const described = yield* Effect.forEach(yield* (yield* MailStore).names, describe, { concurrency: 64 })
  return described.flatMap((mailbox) =>
    mailbox === undefined ? [] : { ...mailbox, groups: mailbox.groups.length },
  )
})

export const listGroups = (name: string) =>
  Effect.flatMap(describe(name), (mailbox) =>
    mailbox === undefined ? Effect.fail(mailboxNotFound(name)) : Effect.succeed(mailbox.groups),
  )

export type Target = { readonly message: number } | { readonly group: string } | "mailbox"

export const remove = (name: string, target: Target) =>
  Actors.use(({ ask }) =>
    ask(name, {
      step: Effect.fnUntraced(function* (transaction) {
        const { state } = transaction
        const lacks = (what: string, next: string) =>
          mailboxError("not_found", `mailbox ${name} has no ${what}`, next)
        if (state === undefined) return yield* mailboxNotFound(name)
        if (target === "mailbox") return transaction.drop()
        if ("message" in target) {
          const mail = yield* transaction.get(target.message)
          return mail === undefined
            ? yield* lacks(`message ${target.message}`, "The tool query_mailbox shows its messages.")
            : void transaction.remove(state, [mail])
        }
        const groups = new Map(state.groups)
        if (!groups.delete(target.group))
          return yield* lacks(
            `group ${JSON.stringify(target.group)}`,
            `\`mqdesk mailboxes list ${name}\` shows its groups.`,
          )
        transaction.state = { ...state, groups }
      }),
    }),
  )
