// Mail as mq9 callers see it, within the size of one NATS message.
import { mailboxError } from "../MailboxError.ts"
import { type Message, maxPayloadBytes } from "../protocol.ts"
import { showMessage } from "../shown.ts"

/** Room for a reply's fields other than `messages`. */
const envelopeBytes = 512

/** The `max_bytes` to ask a handler for, so that a reply usually fits even as base64. */
export const budgetFor = (maxReplyBytes: number): number =>
  Math.max(1000, Math.min(Math.floor(maxReplyBytes * 0.7), maxPayloadBytes))

const show = (message: Message, base64: boolean) => {
  // Native callers query as no group, so a status would mean nothing.
  const { status: _, ...shown } = showMessage(message)
  return {
    ...shown,
    ...(base64 && { payload: Buffer.from(message.payload).toString("base64"), payload_encoding: "base64" }),
    header: message.header === undefined ? null : [...Buffer.from(message.header)],
  }
}

/** The first messages, as many as fit in one reply. */
export const messagesThatFit = (messages: ReadonlyArray<Message>, maxReplyBytes: number, base64: boolean) => {
  const taken: Array<ReturnType<typeof show>> = []
  let bytesLeft = maxReplyBytes - envelopeBytes
  for (const message of messages) {
    const shown = show(message, base64)
    bytesLeft -= Buffer.byteLength(JSON.stringify(shown)) + 1
    if (bytesLeft < 0) break
    taken.push(shown)
  }
  return taken
}

export const tooLarge = ({ msg_id }: Message, maxReplyBytes: number, howToSkip: string) =>
  mailboxError(
    "invalid",
    `message ${msg_id} is too large for a reply, since the NATS server's max_payload or limits.result_bytes allows ${maxReplyBytes} bytes`,
    `Read it through MCP, raise that limit or delete it. ${howToSkip}`,
  )
