// Relays between a stdio client and a Streamable HTTP server, in both directions.
import * as Effect from "effect/Effect"
import { requestLimits } from "../../lib/schema/jsonLimits.ts"
import { Stdio } from "../Stdio.ts"
import { maxMessageBytes } from "./body.ts"
import * as ClientCalls from "./ClientCalls.ts"
import { Endpoint } from "./Endpoint.ts"
import { cancelledId, classify, errorLine, type Frame, type Notification } from "./frame.ts"
import * as SendQueue from "./SendQueue.ts"
import * as ServerRequests from "./ServerRequests.ts"
import type { Session, Transport } from "./Session.ts"
import * as Upstream from "./Upstream.ts"
import { makeWarn } from "./warnings.ts"

export interface RelayOptions {
  readonly maxCalls: number
  /** How long the server may stay silent during a call. */
  readonly idleTimeoutMs: number
}

interface ClientSide {
  readonly stdio: Stdio["Service"]
  readonly warn: Transport["warn"]
  readonly serverRequests: ServerRequests.ServerRequests
}

interface Relay extends ClientSide {
  readonly upstream: Upstream.Upstream
  readonly queue: SendQueue.SendQueue
  readonly calls: ClientCalls.ClientCalls
}

const gracePeriod = "5 seconds"

/** Handles any frame from the server but the answer to a call, which `ClientCalls` writes. */
const fromServer = ({ stdio, warn, serverRequests }: ClientSide, frame: Frame, session: Session) => {
  switch (frame._tag) {
    case "Request":
      return Effect.flatMap(serverRequests.register(frame, session), (line) =>
        line === undefined ? Effect.void : stdio.write(line),
      )
    case "Notification":
      return Effect.flatMap(serverRequests.applyCancellation(frame, session), stdio.write)
    case "Response":
      return warn(`dropped the server's answer to ${frame.id}, which nothing awaits`)
    case "Invalid":
      return warn(`dropped a message from the server. ${frame.reason}`)
  }
}

const notifyServer = ({ warn, upstream, queue, calls }: Relay, notification: Notification) => {
  const id = cancelledId(notification)
  if (id !== undefined) calls.cancel(id, notification)
  else if (queue.isFull())
    return warn(`dropped ${notification.method}: too many messages are waiting for the server`)
  else queue.add(notification, upstream.notify(notification))
  return Effect.void
}

const fromClient = (relay: Relay, frame: Frame): Effect.Effect<void> => {
  const { stdio, warn, serverRequests, calls } = relay
  switch (frame._tag) {
    case "Request":
      return calls.start(frame)
    case "Notification":
      return notifyServer(relay, frame)
    case "Response":
      return Effect.flatMap(serverRequests.respond(frame), (wasAwaited) =>
        wasAwaited ? Effect.void : warn(`dropped the client's answer to ${frame.id}, which nothing awaits`),
      )
    case "Invalid":
      // This may be a broken response to the server. An error with its id could fail an unrelated call.
      return stdio.write(errorLine(calls.has(frame.id) ? "null" : frame.id, frame.code, frame.reason))
  }
}

const make = Effect.fnUntraced(function* ({ maxCalls, idleTimeoutMs }: RelayOptions) {
  const { send } = yield* Endpoint
  const stdio = yield* Stdio
  const warn = yield* makeWarn
  const clientSide: ClientSide = { stdio, warn, serverRequests: yield* ServerRequests.make }
  const receive = (frame: Frame, session: Session) => fromServer(clientSide, frame, session)
  const upstream = yield* Upstream.make({ send, idleTimeoutMs, receive, warn })
  // Finalizers run in reverse order, so the queue stops before the session ends.
  yield* Effect.addFinalizer(() => Effect.timeoutOption(upstream.end, "1 second"))
  const queue = yield* SendQueue.make
  const calls = yield* ClientCalls.make(upstream, queue, maxCalls)
  return { ...clientSide, upstream, queue, calls } satisfies Relay
})

/** Gives the calls in flight time to finish, and fails the rest. */
const drain = Effect.fnUntraced(function* ({ stdio, upstream, queue, calls }: Relay) {
  yield* Effect.timeoutOption(Effect.andThen(queue.awaitEmpty, upstream.flush), gracePeriod)
  yield* queue.clear
  const failRest = calls.failAll("stdin closed before the server answered")
  yield* Effect.timeoutOption(Effect.andThen(failRest, stdio.flush), gracePeriod)
})

/** Runs until stdin closes and its calls are answered, or until stdout's reader has gone. */
export const runRelay = Effect.fnUntraced(function* (options: RelayOptions) {
  const relay = yield* make(options)
  const readInput = relay.stdio.read(maxMessageBytes, (line) =>
    Effect.forEach(classify(line, requestLimits), (frame) => fromClient(relay, frame), { discard: true }),
  )
  yield* Effect.raceFirst(Effect.andThen(readInput, drain(relay)), relay.stdio.outputClosed)
}, Effect.scoped)
