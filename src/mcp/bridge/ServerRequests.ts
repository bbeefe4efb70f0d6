// The server's requests that the client has yet to answer.
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import { cancelledId, codes, errorLine, type Notification, type Request, type Response } from "./frame.ts"

/** The session that a request came from. */
export interface Origin {
  readonly isLive: () => boolean
  /** Posts a response there. It never waits, and is dropped if that session has died. */
  readonly answer: (text: string) => Effect.Effect<void>
}

export const mostTracked = 256

/** Long enough for a person to fill in a form. */
export const lifetime = Duration.minutes(10)

export const make = Effect.fnUntraced(function* () {
  /** By the id that the client sees. */
  const tracked = new Map<string, { readonly id: string; readonly origin: Origin }>()
  const timers = yield* FiberMap.make<string>()
  let renamed = 0

  const forget = (shownId: string) => {
    tracked.delete(shownId)
    return FiberMap.remove(timers, shownId)
  }

  return {
    /** Gives the line to show the client, or nothing if the server was refused. */
    open: Effect.fnUntraced(function* (request: Request, origin: Origin) {
      const refuse = (reason: string) => origin.answer(errorLine(request.id, codes.internal, reason))
      if (tracked.size >= mostTracked)
        return yield* Effect.as(refuse(`The client has ${mostTracked} requests unanswered`), undefined)
      // A new session counts its ids afresh. Only on such a clash does the client see another id,
      // so that its late answer to the old request can't be taken for this one's.
      const alias = tracked.has(request.id) ? `mqdesk-bridge-${++renamed}` : undefined
      const shownId = alias === undefined ? request.id : JSON.stringify(alias)
      tracked.set(shownId, { id: request.id, origin })
      const expire = Effect.andThen(
        Effect.sync(() => tracked.delete(shownId)),
        refuse("The client did not answer in time"),
      )
      yield* FiberMap.run(timers, shownId, Effect.delay(expire, lifetime))
      return alias === undefined ? request.text : JSON.stringify({ ...request.message, id: alias })
    }),

    /** Passes the client's answer back, and says whether anything was waiting for it. */
    settle: Effect.fnUntraced(function* (response: Response) {
      const request = tracked.get(response.id)
      if (request === undefined) return false
      yield* forget(response.id)
      yield* request.origin.answer(
        request.id === response.id
          ? response.text
          : JSON.stringify({ ...response.message, id: JSON.parse(request.id) }),
      )
      return request.origin.isLive()
    }),

    /** Gives the line to show the client for a notification, which may cancel a request. */
    notify: Effect.fnUntraced(function* (notification: Notification, origin: Origin) {
      const id = cancelledId(notification)
      const [shownId] =
        (id && [...tracked].find(([, request]) => request.id === id && request.origin === origin)) || []
      if (shownId === undefined) return notification.text
      yield* forget(shownId)
      return shownId === id
        ? notification.text
        : JSON.stringify({
            ...notification.message,
            params: { ...notification.params, requestId: JSON.parse(shownId) },
          })
    }),
  }
})
