import * as Effect from "effect/Effect"
import { nameOfOwner } from "../../../toolkit/Caller.ts"
import type { Step } from "../Actor.ts"
import { mailboxError } from "../MailboxError.ts"
import type { Access } from "../ownership/Access.ts"
import {
  type Input,
  maxPayloadBytes,
  nativeOwner,
  type Output,
  priorities,
  type Requester,
} from "../protocol.ts"
import { counts, skippedSpan, statusIn } from "../rules/group.ts"
import { type Lane, lanes, type Mail, maxDelayed, sizeOf, type State } from "../rules/state.ts"
import { keyMark, type Transaction } from "../Transaction.ts"
import { findEarlierSend, rememberSend, retryMarkOf } from "./idempotency.ts"
import { secondsAfter, mailboxNotFound, newMailbox, withCurrentOwner } from "./open.ts"

const scanStep = { limit: 32, maxBytes: maxPayloadBytes }

const mailboxFull = (transaction: Transaction, state: State) => {
  const backlogs = [...state.groups].map(([name, group]) => {
    const { waiting, in_flight, set_aside } = counts(state, group, transaction)
    return { name, unacked: waiting + in_flight + set_aside }
  })
  const [slowest] = backlogs.toSorted((a, b) => b.unacked - a.unacked)
  return slowest === undefined || slowest.unacked === 0
    ? mailboxError(
        "full",
        `mailbox ${transaction.name} is full of mail that no group has acknowledged`,
        "Retry once its reader has fetched and acknowledged some.",
      )
    : mailboxError(
        "full",
        `mailbox ${transaction.name} is full, and the group ${JSON.stringify(slowest.name)} has ${slowest.unacked} messages unacknowledged`,
        "Retry once that group has caught up. If it is abandoned, an operator can remove it with `mqdesk mailboxes delete`.",
      )
}

/** Chooses the oldest mail that some group has acknowledged and no group still needs, until enough is free. */
const findRoom = Effect.fnUntraced(function* (
  transaction: Transaction,
  state: State,
  needed: { count: number; bytes: number },
  except: Mail | undefined,
) {
  const groups = [...state.groups.values()]
  if (groups.length === 0) return yield* mailboxFull(transaction, state)
  const statuses = groups.map((group) => statusIn(state, group, transaction))
  const chosen: Array<Mail> = []
  let bytes = 0
  for (const lane of lanes.toReversed()) {
    const end = Math.min(...groups.map((group) => group.cursors[lane]))
    for (let fromId = 0; fromId < end;) {
      const page = yield* transaction.scan({ lane, fromId, ...scanStep })
      if (page.length === 0) break
      for (const mail of page) {
        const groupStatuses = statuses.map((statusOf) => statusOf(mail).status)
        const skippedByAll = groupStatuses.every((status) => status === "skipped")
        fromId = skippedByAll
          ? Math.min(...groups.map((group) => skippedSpan(group, mail)?.to ?? Infinity))
          : mail.id + 1
        if (skippedByAll) break
        if (
          mail.id === except?.id ||
          groupStatuses.some((status) => status !== "acked" && status !== "skipped")
        )
          continue
        bytes += sizeOf(mail)
        chosen.push(mail)
        if (chosen.length >= needed.count && bytes >= needed.bytes) return chosen
      }
    }
  }
  return yield* mailboxFull(transaction, state)
})

export const marksOf = (
  { idempotency_key, message_key }: Input<"send">,
  requester: Requester,
): Array<string> => [
  ...(idempotency_key ? [retryMarkOf(requester, idempotency_key)] : []),
  ...(message_key ? [keyMark({ sender: requester.owner, agent: requester.agent }, message_key)] : []),
]

const openForSending = Effect.fnUntraced(function* (
  { state, name }: Transaction,
  access: Access,
  mayCreate = false,
) {
  if (state !== undefined) return yield* withCurrentOwner(state, access)
  const first = mayCreate ? yield* access.firstOwner : undefined
  if (first === undefined) return yield* mailboxNotFound(name)
  const origin = first.isHolder ? "holder" : "sender"
  return newMailbox({
    owner: first.owner,
    origin,
    shared: first.owner === nativeOwner,
    desc: "",
    expiresAt: null,
  })
})

/** Nothing was stored, since the mailbox is an earlier key's inbox. The mail belongs in this one. */
export interface Forward {
  readonly forwardTo: string
}

const revokedHint =
  "The key that owns this mailbox no longer works, so only administrators can read this mail."

export const send = (input: Input<"send">, access: Access): Step<Output<"send"> | Forward> =>
  Effect.fnUntraced(function* (transaction) {
    const { requester } = access
    const { name: mail_address, now, limits } = transaction
    const { payload, message_key: key = null } = input
    if (payload.length > maxPayloadBytes) {
      return yield* mailboxError(
        "invalid",
        `the payload is ${payload.length} bytes, and the limit is ${maxPayloadBytes}`,
        "Split it, or send a link to it.",
      )
    }
    const created = transaction.state === undefined
    const state = yield* openForSending(transaction, access, input.create)
    const owner = state.head.owner ?? requester.owner
    const successor = state.head.shared ? undefined : yield* access.successorInbox(owner)
    if (successor !== undefined) return { forwardTo: successor.inbox }
    const isAbandoned = !state.head.shared && (yield* access.isRevoked(owner))
    const reply = { mail_address, owner: nameOfOwner(owner), ...(isAbandoned && { hint: revokedHint }) }

    const earlier = yield* findEarlierSend(transaction, input, requester)
    if (earlier !== undefined) return { msg_id: earlier, ...reply, duplicate: true }

    const due = secondsAfter(now, input.delay)
    const mail: Mail = {
      id: state.head.nextId,
      lane: priorities.indexOf(input.priority) as Lane,
      time: Math.max(now, state.head.lastTime),
      sender: requester.owner,
      agent: requester.agent,
      key,
      tags: input.tags ?? [],
      header: input.header ?? null,
      expiresAt: secondsAfter(due ?? now, input.ttl),
      payload,
    }
    const replacedId = key === null ? undefined : yield* transaction.mark(keyMark(mail, key))
    const replaced = replacedId === undefined ? undefined : yield* transaction.get(replacedId)
    if (due !== null && state.delayed.length >= maxDelayed) {
      return yield* mailboxError(
        "full",
        `mailbox ${mail_address} holds ${maxDelayed} delayed messages, which is the limit`,
        "Retry once some are due.",
      )
    }
    const excess = {
      count: state.head.count + (replaced ? 0 : 1) - limits.max_messages,
      bytes: state.head.bytes + sizeOf(mail) - (replaced ? sizeOf(replaced) : 0) - limits.max_bytes,
    }
    const evicted =
      excess.count > 0 || excess.bytes > 0 ? yield* findRoom(transaction, state, excess, replaced) : []

    transaction.append(transaction.remove(state, replaced ? [...evicted, replaced] : evicted), mail, due)
    rememberSend(transaction, input, requester, mail.id)
    return { msg_id: mail.id, ...reply, ...(created && { mailbox_created: true }) }
  })
