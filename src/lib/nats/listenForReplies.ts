// The client's own `requestMany` builds an Error, an iterator and several promises for every request. This registers
// with the same table of pending requests, which reports no responders, a refused publish and a closed connection.
import { errors, type Msg, type MsgHdrs, type NatsConnection } from "@nats-io/transport-node"

export interface Outgoing {
  readonly subject: string
  readonly payload: Uint8Array
  readonly options: { readonly headers?: MsgHdrs }
}

interface PendingRequest {
  readonly token: string
  readonly requestSubject: string
  resolver: (error: Error | null, reply: Msg) => void
}

/** The parts of @nats-io/transport-node 3.4 that its types hide. */
interface Internals {
  readonly protocol: {
    request(pending: PendingRequest): void
    readonly muxSubscriptions: { readonly baseInbox: string; cancel(pending: PendingRequest): void }
  }
}

let lastToken = 0

const ignore = () => {}

/** Sends a request, and gives its replies to `onReply` until that accepts one. Undefined means that the time ran out. */
export const listenForReplies = <A>(
  connection: NatsConnection,
  { subject, payload, options }: Outgoing,
  timeoutMs: number,
  onReply: (reply: Msg, accept: (result: A) => void) => void,
): Promise<A | undefined> =>
  new Promise((resolve, reject) => {
    const { protocol } = connection as unknown as Internals
    const settle =
      <T>(done: (outcome: T) => void) =>
      (outcome: T) => {
        clearTimeout(timer)
        protocol.muxSubscriptions.cancel(pending)
        // The client's table keeps what has left it for a while (see LinkedList), and would keep the whole call.
        pending.resolver = ignore
        done(outcome)
      }
    const [accept, fail] = [settle<A | undefined>(resolve), settle<unknown>(reject)]
    const timer = setTimeout(accept, timeoutMs, undefined)
    const pending: PendingRequest = {
      token: (++lastToken).toString(36),
      requestSubject: subject,
      resolver: (error, reply) => (error ? fail(error) : onReply(reply, accept)),
    }
    try {
      protocol.request(pending)
      connection.publish(subject, payload, {
        ...options,
        reply: protocol.muxSubscriptions.baseInbox + pending.token,
      })
    } catch (error) {
      fail(error)
    }
  })

/** Like the client's `request`. */
export const firstReply = async (
  connection: NatsConnection,
  request: Outgoing,
  timeoutMs: number,
): Promise<Msg> => {
  const reply = await listenForReplies<Msg>(connection, request, timeoutMs, (first, accept) => accept(first))
  if (reply === undefined) throw new errors.TimeoutError()
  return reply
}
