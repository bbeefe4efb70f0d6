// The server's requests that the client has yet to answer.
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import { cancelledId, codes, errorLine, type Notification, type Request, type Response } from "./frame.ts"
import type { Session } from "./Session.ts"

export type ServerRequests = Effect.Success<typeof make>

interface Pending {
  /** The id that the server gave the request. */
  readonly serverId: string
  readonly session: Session
}

const maxPending = 256

/** Long enough for a person to fill in a form. */
const timeout = Duration.minutes(10)

const withId = (frame: Request | Response, id: string) =>
  id === frame.id ? frame.text : JSON.stringify({ ...frame.message, id: JSON.parse(id) })

const withRequestId = ({ message, params }: Notification, id: string) =>
  JSON.stringify({ ...message, params: { ...params, requestId: JSON.parse(id) } })

export const make = Effect.gen(function* () {
  /** Keyed by the id that the client sees. */
  const pending = new Map<string, Pending>()
  const timers = yield* FiberMap.make<string>()
  let aliases = 0

  const remove = (clientId: string) => {
    pending.delete(clientId)
    return FiberMap.remove(timers, clientId)
  }

  const findClientId = (serverId: string, session: Session) =>
    [...pending].find(([, request]) => request.serverId === serverId && request.session === session)?.[0]

  /** Returns the line for the client, or undefined if the request was refused. */
  const register = Effect.fnUntraced(function* (request: Request, session: Session) {
    const refuse = (reason: string) => session.respond(errorLine(request.id, codes.internal, reason))
    if (pending.size >= maxPending) {
      yield* refuse(`The client has ${maxPending} requests unanswered`)
      return undefined
    }
    // A new session may reuse the id of an unanswered request. The client then sees an alias,
    // so that its late answer to the old request can't be mistaken for the answer to this one.
    const clientId = pending.has(request.id) ? `"mqdesk-bridge-${++aliases}"` : request.id
    pending.set(clientId, { serverId: request.id, session })
    const expire = Effect.andThen(
      Effect.sync(() => pending.delete(clientId)),
      refuse("The client did not answer in time"),
    )
    yield* FiberMap.run(timers, clientId, Effect.delay(expire, timeout))
    return withId(request, clientId)
  })

  /** Posts the client's response to the server. Returns false if nothing was waiting for it. */
  const respond = Effect.fnUntraced(function* (response: Response) {
    const request = pending.get(response.id)
    if (request === undefined) return false
    yield* remove(response.id)
    yield* request.session.respond(withId(response, request.serverId))
    return request.session.isLive()
  })

  /** Removes the request that a notification cancels, if there is one. Returns the line for the client. */
  const applyCancellation = Effect.fnUntraced(function* (notification: Notification, session: Session) {
    const serverId = cancelledId(notification)
    const clientId = serverId === undefined ? undefined : findClientId(serverId, session)
    if (clientId === undefined) return notification.text
    yield* remove(clientId)
    return clientId === serverId ? notification.text : withRequestId(notification, clientId)
  })

  return { register, respond, applyCancellation }
})
