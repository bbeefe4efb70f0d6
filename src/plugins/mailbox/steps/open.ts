// Creating a mailbox, and opening one for a reader.
import { randomInt } from "node:crypto"
import * as Effect from "effect/Effect"
import type { Step } from "../Actor.ts"
import { MailboxError, mailboxError } from "../MailboxError.ts"
import { type Input, type Message, type Output, priorities, type Requester } from "../protocol.ts"
import { empty, mayRead } from "../rules/mailbox.ts"
import type { Mail, State } from "../rules/state.ts"
import type { Transaction } from "../Transaction.ts"

export const mailboxNotFound = (name: string): MailboxError =>
  new MailboxError({
    reason: "not_found",
    message: `mailbox ${name} does not exist`,
    next: "Check the address, find it with discover_agents, or make it with create_mailbox.",
    missingMailbox: name,
  })

/** Null, which means never, if `seconds` is left out or 0. */
export const secondsAfter = (time: number, seconds: number | undefined): number | null =>
  seconds ? time + seconds * 1000 : null

export const newMailbox = (properties: Parameters<typeof empty>[1]): State =>
  empty(randomInt(1, 2 ** 47), properties)

export const openForReading = (
  { state, name }: Transaction,
  requester: Requester,
): Effect.Effect<State, MailboxError> => {
  if (state === undefined) return Effect.fail(mailboxNotFound(name))
  if (mayRead(state.head, requester)) return Effect.succeed(state)
  return Effect.fail(
    state.head.owner === null
      ? mailboxError(
          "forbidden",
          `mailbox ${name} was made by a send, and has no owner yet`,
          "If it is yours, claim it with create_mailbox.",
        )
      : mailboxError(
          "forbidden",
          `mailbox ${name} belongs to another key`,
          "Read your own mailbox, or use one that was created with shared: true.",
        ),
  )
}

export const create =
  ({ ttl, desc = "", shared }: Input<"create">, requester: Requester): Step<Output<"create">> =>
  (transaction) => {
    const { state, name } = transaction
    const owner = state?.head.owner ?? null
    if (owner !== null && owner !== requester.key) {
      const next = state?.head.shared ? "It is shared, so you can use it as it is." : "Choose another name."
      return Effect.fail(
        mailboxError("conflict", `mailbox ${name} already exists, and belongs to another key`, next),
      )
    }
    const properties = { owner: requester.key, shared, desc, expiresAt: secondsAfter(transaction.now, ttl) }
    const existing = state ?? newMailbox(properties)
    // A mailbox that a send made has no owner yet, and this call claims it.
    const isClaim = existing.head.owner === null
    transaction.state = isClaim ? { ...existing, head: { ...existing.head, ...properties } } : existing
    const { head } = transaction.state
    return Effect.succeed({
      mail_address: name,
      created: owner === null,
      shared: head.shared,
      expires_at: head.expiresAt && Math.ceil(head.expiresAt / 1000),
      ...(shared &&
        !head.shared && {
          hint: "It exists already and stays private. For other keys to read, create one with another name.",
        }),
    })
  }

export const toMessage = (mail: Mail): Message => ({
  msg_id: mail.id,
  payload: mail.payload,
  priority: priorities[mail.lane],
  create_time: Math.floor(mail.time / 1000),
  sender: mail.sender,
  sender_agent: mail.agent,
  ...(mail.key !== null && { message_key: mail.key }),
  ...(mail.tags.length > 0 && { tags: mail.tags }),
  ...(mail.header !== null && { header: mail.header }),
})
