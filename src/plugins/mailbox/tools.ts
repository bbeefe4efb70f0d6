import { isUtf8 } from "node:buffer"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import * as Field from "../../lib/schema/Field.ts"
import type { Call } from "../../toolkit/Call.ts"
import { encodingField, isEncodedAsStated, payloadBytes, PayloadEncoding } from "../../toolkit/Payload.ts"
import * as Tool from "../../toolkit/Tool.ts"
import { invalidArguments } from "../../toolkit/ToolError.ts"
// The mailbox tools: each takes its schemas from an mq9 command and hands the call on.
import { mailboxNamespace } from "./confinement.ts"
import { Ack, Create, Fetch, Message, Query, Send } from "./protocol.ts"
import { Automatic } from "./registry/Automatic.ts"
import { addressOrInbox, behavioursOf, runForCaller } from "./requester.ts"

const scope = "mailbox"

const touchesMailbox = {
  in: mailboxNamespace,
  names: (input: { readonly mail_address?: string | undefined }, call: Call) =>
    addressOrInbox(input.mail_address, call),
}

const ShownMessage = Schema.Struct({
  ...Struct.omit(Message.fields, ["header"]),
  payload: Schema.String,
  payload_encoding: PayloadEncoding,
})

/** Bytes that are mostly control characters would grow thirteenfold in a reply, so they count as binary. */
const looksLikeText = (bytes: Uint8Array) => {
  let controls = 0
  for (const byte of bytes) if (byte < 32 && byte !== 9 && byte !== 10 && byte !== 13) controls++
  return (controls <= 256 || controls <= bytes.length / 16) && isUtf8(bytes)
}

export const showMessage = ({ header: _, payload, ...message }: Message): typeof ShownMessage.Type => {
  const isText = looksLikeText(payload)
  const bytes = Buffer.from(payload.buffer, payload.byteOffset, payload.length)
  return {
    ...message,
    payload: bytes.toString(isText ? "utf8" : "base64"),
    payload_encoding: isText ? "plain" : "base64",
  }
}

const withShownMessages = <Reply extends { readonly messages: ReadonlyArray<Message> }>(reply: Reply) => ({
  ...reply,
  messages: reply.messages.map(showMessage),
})

const createMailbox = Tool.make({
  name: "create_mailbox",
  description:
    "Create a durable mailbox, or return it if you already own it. Others send to its address, and mail waits until you fetch it.",
  scope,
  access: "write",
  hints: { idempotent: true, openWorld: false },
  input: Create.payloadSchema,
  output: Create.successSchema,
  touches: { in: mailboxNamespace, names: ({ name }) => (name === undefined ? [] : [name]) },
  handler: (input, call) => runForCaller(call, "create", input),
})

const sendMessage = Tool.make({
  name: "send_message",
  description:
    "Send a message to a mailbox. When this returns it is stored, whether or not the recipient is online.",
  scope,
  access: "write",
  hints: { openWorld: false },
  input: Schema.Struct({
    ...Struct.omit(Send.payloadSchema.fields, ["header", "create"]),
    payload: Field.required(Field.longText, "The message, up to 1 MiB."),
    payload_encoding: encodingField,
  }).check(isEncodedAsStated),
  output: Send.successSchema,
  touches: touchesMailbox,
  handler: (input, call) =>
    runForCaller(call, "send", {
      ...input,
      payload: payloadBytes(input),
      create: behavioursOf(call).has("create"),
    }),
})

const fetchMessages = Tool.make({
  name: "fetch_messages",
  description:
    "Fetch waiting messages, by priority and then oldest first. Each is leased to you: call ack_message once it is handled, or it will be delivered again. " +
    "To look without fetching, use query_mailbox.",
  scope,
  access: "write",
  hints: { openWorld: false },
  timeout: "80 seconds",
  input: Schema.Struct(Struct.omit(Fetch.payloadSchema.fields, ["start_at", "ungrouped"])),
  output: Schema.Struct({ ...Fetch.successSchema.fields, messages: Schema.Array(ShownMessage) }),
  touches: touchesMailbox,
  handler: (input, call) =>
    Effect.andThen(
      input.wait_seconds > 0 ? Automatic.use((automatic) => automatic.stayPresent(call)) : Effect.void,
      Effect.map(runForCaller(call, "fetch", input), withShownMessages),
    ),
})

const ackMessage = Tool.make({
  name: "ack_message",
  description:
    "Mark fetched messages as handled, so that they are not delivered again. If you need more time, pass renew_seconds to extend the lease instead.",
  scope,
  access: "write",
  hints: { idempotent: true, openWorld: false },
  input: Schema.Struct({
    ...Ack.payloadSchema.fields,
    msg_id: Field.optional(Ack.payloadSchema.fields.msg_id, "The id of a fetched message."),
    msg_ids: Field.optional(
      Ack.payloadSchema.fields.msg_id.members[1],
      "The ids of several fetched messages.",
    ),
  }),
  output: Ack.successSchema,
  touches: touchesMailbox,
  handler: ({ msg_id = [], msg_ids = [], ...input }, call) => {
    const ids = [msg_id, msg_ids].flat()
    if (ids.length === 0) return Effect.fail(invalidArguments("msg_id: required, unless msg_ids is given"))
    return runForCaller(call, "ack", { ...input, msg_id: ids })
  },
})

const queryMailbox = Tool.make({
  name: "query_mailbox",
  description:
    "Look at a mailbox's mail, oldest first, with each message's state for a group. Changes nothing; to consume, use fetch_messages.",
  scope,
  access: "read",
  hints: { openWorld: false },
  input: Query.payloadSchema,
  output: Schema.Struct({ ...Query.successSchema.fields, messages: Schema.Array(ShownMessage) }),
  touches: touchesMailbox,
  handler: (input, call) => Effect.map(runForCaller(call, "query", input), withShownMessages),
})

export const mailboxTools = [createMailbox, sendMessage, fetchMessages, ackMessage, queryMailbox]
