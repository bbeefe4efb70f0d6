// Publishing to the mail stream, and what the server's answer means.
import { MsgHdrsImpl, type NatsConnection } from "@nats-io/transport-node"
import * as Effect from "effect/Effect"
import { requestTimeoutMs } from "../../../../lib/nats/jetStreamApi.ts"
import { firstReply } from "../../../../lib/nats/listenForReplies.ts"
import { StoreError } from "../../../../toolkit/core.ts"
import type { Outgoing } from "./records.ts"

/** The stream sequence of the message, unless an expectation failed. */
export type Outcome = number | "conflict"

interface Ack {
  readonly seq: number
  readonly error?: { readonly err_code: number; readonly description: string }
}

/** A wrong last sequence, in its two forms, and a server too busy to start a batch. Nothing was stored. */
const retryableCodes = new Set([10_071, 10_164, 10_210])

/** No header holds a user's text, so the client's check of each character is left out. */
const toHeaders = (own: Outgoing["headers"], more: Outgoing["headers"]) => {
  const all = new MsgHdrsImpl()
  for (const some of [own, more]) for (const name in some) all.headers.set(name, [String(some[name])])
  return all
}

export const publishAcked = async (
  connection: NatsConnection,
  { subject, data, headers }: Outgoing,
  more?: Outgoing["headers"],
): Promise<Ack> => {
  const request = { subject, payload: data, options: { headers: toHeaders(headers, more) } }
  return (await firstReply(connection, request, requestTimeoutMs)).json<Ack>()
}

/** Publishes the messages in order, each with the headers for its place, and asks for an answer only to the last. */
export const publishAll = (
  connection: NatsConnection,
  messages: ReadonlyArray<Outgoing>,
  headersAt: (index: number, isLast: boolean) => Outgoing["headers"],
): Promise<Ack> => {
  const last = messages.length - 1
  for (const [index, { subject, data, headers }] of messages.slice(0, last).entries())
    connection.publish(subject, data, { headers: toHeaders(headers, headersAt(index, false)) })
  return publishAcked(connection, messages[last] as Outgoing, headersAt(last, true))
}

export const outcomeOf = ({ seq, error }: Ack): Effect.Effect<Outcome, StoreError> =>
  error === undefined || retryableCodes.has(error.err_code)
    ? Effect.succeed(error ? "conflict" : seq)
    : Effect.fail(new StoreError({ message: error.description }))
