// Reads messages from a stream's leader. The client's own `getMessage` costs several times as much for each one.
import { type ApiError, JetStreamApiCodes, JetStreamApiError } from "@nats-io/jetstream"
import type { Msg } from "@nats-io/transport-node"
import * as Effect from "effect/Effect"
import { firstReply } from "../../lib/nats/listenForReplies.ts"
import { Nats, noJetStream } from "./Nats.ts"

export type Selector =
  | { readonly seq: number; readonly next_by_subj?: string }
  | { readonly last_by_subj: string }

export interface StoredMessage {
  readonly seq: number
  readonly subject: string
  /** RFC 3339, to the nanosecond. */
  readonly timestamp: string
  readonly time: Date
  readonly data: Buffer
  /** Not parsed, since there may be too many. Undefined if it has none. */
  readonly headerBlock: Buffer | undefined
}

type Reply =
  | { readonly error: ApiError }
  | { readonly message: { seq: number; subject: string; time: string; data?: string; hdrs?: string } }

const messageIn = (answer: Msg): StoredMessage | null => {
  const reply = answer.json<Reply>()
  if ("error" in reply) {
    const code = reply.error.err_code
    if (code === JetStreamApiCodes.NoMessageFound) return null
    throw code === JetStreamApiCodes.JetStreamNotEnabledForAccount
      ? noJetStream
      : new JetStreamApiError(reply.error)
  }
  const { seq, subject, time, data = "", hdrs } = reply.message
  const headerBlock = hdrs === undefined ? undefined : Buffer.from(hdrs, "base64")
  return {
    seq,
    subject,
    timestamp: time,
    time: new Date(time),
    data: Buffer.from(data, "base64"),
    headerBlock,
  }
}

/** Asks for all at once. Null stands for a selector that matches nothing. */
export const storedMessages = (stream: string, selectors: ReadonlyArray<Selector>) =>
  Nats.use((nats) =>
    nats.request("stream.msg.get", async ({ connection }) => {
      const subject = `${nats.apiPrefix}.STREAM.MSG.GET.${stream}`
      const answers = selectors.map((selector) => {
        const request = { subject, payload: Buffer.from(JSON.stringify(selector)), options: {} }
        return firstReply(connection, request, nats.timeoutMs)
      })
      return (await Promise.all(answers)).map(messageIn)
    }),
  )

export const storedMessage = (stream: string, selector: Selector) =>
  Effect.map(storedMessages(stream, [selector]), ([message = null]) => message)
