// No key but its owner may fill more than half of a mailbox.
import { MailboxError, mailboxError } from "../MailboxError.ts"
import { type Mail, maxDelayed, sizeOf, type State } from "../rules/state.ts"
import type { Transaction } from "../Transaction.ts"
import { heldBy, senderTag } from "./usage.ts"

export const overQuota = (message: string, next: string): MailboxError =>
  new MailboxError({ reason: "full", message, next, isOverQuota: true })

const next = "Retry once its reader has acknowledged some, or take yours back with discard_messages."

export const shareRefusal = (
  { name, limits }: Transaction,
  { head, delayed }: State,
  { mail, replaced, isDelayed }: { mail: Mail; replaced: Mail | undefined; isDelayed: boolean },
): MailboxError | undefined => {
  if (mail.sender === head.owner) return undefined
  const held = heldBy(head, mail.sender)
  const count = held.count + (replaced ? 0 : 1)
  const bytes = held.bytes + sizeOf(mail) - (replaced ? sizeOf(replaced) : 0)
  if (count > 1 && (count > limits.max_messages / 2 || bytes > limits.max_bytes / 2))
    return overQuota(`mailbox ${name} is full for this key, whose mail may take half of it`, next)
  if (!isDelayed || delayed.length < maxDelayed / 2) return undefined
  const tag = senderTag(mail.sender)
  return delayed.filter(({ id, by }) => by === tag && id !== replaced?.id).length < maxDelayed / 2
    ? undefined
    : mailboxError(
        "full",
        `mailbox ${name} holds ${maxDelayed / 2} delayed messages from this key, which is the limit`,
        "Retry once some are due, or take some back with discard_messages.",
      )
}
