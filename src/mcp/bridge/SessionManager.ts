// Opens the session, replaces it when the server loses it, and ends it.
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as FiberSet from "effect/FiberSet"
import * as Semaphore from "effect/Semaphore"
import { fieldsOf, type Request } from "./frame.ts"
import { deliver, post, shortTimeoutMs } from "./post.ts"
import { readAnswer } from "./readAnswer.ts"
import { RelayError } from "./RelayError.ts"
import { hasId, type Session, type Transport } from "./Session.ts"
import { keepStreamOpen } from "./standaloneStream.ts"

export type SessionManager = Effect.Success<ReturnType<typeof make>>

const initializedNotification = '{"jsonrpc":"2.0","method":"notifications/initialized"}'

/** Sends `initialize`, and fills in the session's headers from the server's answer. */
const handshake = Effect.fnUntraced(function* (transport: Transport, session: Session, request: Request) {
  const response = yield* post(transport, request.text, {}, shortTimeoutMs)
  const sessionId = response.headers["mcp-session-id"]
  if (typeof sessionId === "string") session.headers = { "mcp-session-id": sessionId }
  const answer = yield* readAnswer(transport, session, request, response)
  const version = fieldsOf(answer.message.result).protocolVersion
  const accepted = typeof version === "string" && /^[\w.-]+$/.test(version)
  if (accepted) session.headers = { ...session.headers, "mcp-protocol-version": version }
  return { answer, accepted }
}, Effect.scoped)

const renewalRefused = (answer: string) =>
  new RelayError({ message: `the session was lost, and a new one was refused: ${answer.slice(0, 500)}` })

const deleteSession = ({ send }: Transport, { headers }: Session) =>
  Effect.ignore(Effect.scoped(send({ method: "DELETE", headers, idleTimeoutMs: shortTimeoutMs })))

/** Runs work that has no caller to fail, so a failure becomes a warning. */
const makeBackground = Effect.fnUntraced(function* ({ warn }: Transport) {
  const fibers = yield* FiberSet.make()
  const run = (work: Effect.Effect<unknown, RelayError>) => {
    const warnOnFailure = Effect.catch(work, (error) => warn(error.message))
    return Effect.asVoid(FiberSet.run(fibers, warnOnFailure))
  }
  return { run, awaitEmpty: FiberSet.awaitEmpty(fibers) }
})

export const make = Effect.fnUntraced(function* (transport: Transport) {
  const standaloneStream = yield* FiberHandle.make()
  const background = yield* makeBackground(transport)
  const renewalLock = yield* Semaphore.make(1)

  const newSession = (): Session => {
    const session: Session = {
      headers: {},
      isLive: () => session === current || session === newest,
      respond: (text) => (session.isLive() ? background.run(deliver(transport, session, text)) : Effect.void),
    }
    return session
  }

  let current = newSession()
  /** Live before it becomes current, since a server may send requests during the handshake. */
  let newest = current
  let initializeRequest: Request | undefined

  const initialize = Effect.fnUntraced(function* (request: Request) {
    const session = (newest = newSession())
    const outcome = yield* handshake(transport, session, request)
    if (outcome.accepted) {
      current = session
      initializeRequest = request
    }
    return outcome
  })

  const renew = Effect.fnUntraced(
    function* (lost: Session) {
      if (current !== lost || initializeRequest === undefined) return
      const session = (newest = newSession())
      const { answer, accepted } = yield* handshake(transport, session, initializeRequest)
      if (!accepted) return yield* renewalRefused(answer.text)
      yield* deliver(transport, session, initializedNotification)
      current = session
      yield* listen(session)
    },
    (effect) => renewalLock.withPermit(effect),
  )

  const listen = (session: Session): Effect.Effect<void> => {
    const stream = keepStreamOpen(transport, session, background.run(renew(session)))
    return Effect.asVoid(FiberHandle.run(standaloneStream, stream))
  }

  return {
    current: () => current,
    /** Relays the client's handshake. If the server accepts it, its session becomes the current one. */
    initialize,
    /** Repeats the handshake, unseen by the client. Calls that lose a session together share one. */
    renew,
    /** Opens the session's standalone stream, in place of any earlier one. */
    listen,
    /** Waits for responses that are still on their way to the server. */
    flush: background.awaitEmpty,
    end: Effect.suspend(() =>
      hasId(current)
        ? Effect.andThen(FiberHandle.clear(standaloneStream), deleteSession(transport, current))
        : Effect.void,
    ),
  }
})
