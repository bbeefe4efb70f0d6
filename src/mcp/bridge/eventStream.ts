// Reads server-sent events, no faster than their messages are passed on.
import type { IncomingMessage } from "node:http"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import { nextChunk } from "../Stdio.ts"
import { endedEarly, maxMessageBytes, tooLarge } from "./body.ts"
import { isTimeout } from "./RelayError.ts"
import type { Session, Transport } from "./Session.ts"

/** What is needed to reopen a stream where it broke off. Reading the stream keeps it up to date. */
export interface ResumeState {
  lastEventId?: string | undefined
  /** The reconnection delay that the server asked for. */
  retryMs?: number
}

/** Takes an event's data, and returns true to stop reading. */
export type OnMessage = (data: string) => Effect.Effect<boolean>

export const isEventStream = (response: IncomingMessage): boolean =>
  response.statusCode === 200 &&
  response.headers["content-type"]?.toLowerCase().startsWith("text/event-stream") === true

export const backoffMs = ({ retryMs = 250 }: ResumeState, failures: number): number =>
  Math.min(30_000, Math.max(retryMs, 10) * 2 ** failures)

/** Node writes headers as Latin-1. An id that is empty or has control characters can't be sent back. */
const toHeaderValue = (eventId: string) =>
  /^\P{Cc}+$/u.test(eventId) ? Buffer.from(eventId).toString("latin1") : undefined

/** Reads until the stream ends or `onMessage` stops it. */
export const readEvents = Effect.fnUntraced(function* (
  response: IncomingMessage,
  resume: ResumeState,
  onMessage: OnMessage,
) {
  const events: Array<Sse.AnyEvent> = []
  const parser = Sse.makeParser((event) => events.push(event), { maxEventSize: maxMessageBytes })
  response.setEncoding("utf8")
  while (true) {
    const chunk = yield* nextChunk<string>(response)
    if (chunk === undefined) break
    if (parser.feed(chunk) !== undefined) return yield* tooLarge()
    for (const event of events.splice(0)) {
      if (event._tag === "Retry") {
        resume.retryMs = Duration.toMillis(event.duration)
        continue
      }
      if (event.id !== undefined) resume.lastEventId = toHeaderValue(event.id)
      if (event.event !== "message" || event.data === "") continue
      const isDone = yield* onMessage(event.data)
      if (isDone) return
    }
  }
  if (isTimeout(response.errored)) return yield* endedEarly(response)
})

/** Asks for the events after the last one seen, and reads them if the server sends a stream. */
export const getEvents = Effect.fnUntraced(function* (
  { send }: Transport,
  session: Session,
  { resume, idleTimeoutMs }: { readonly resume: ResumeState; readonly idleTimeoutMs: number },
  onMessage: OnMessage,
) {
  const headers = {
    accept: "text/event-stream",
    ...session.headers,
    ...(resume.lastEventId && { "last-event-id": resume.lastEventId }),
  }
  const response = yield* send({ method: "GET", headers, idleTimeoutMs })
  if (isEventStream(response)) yield* readEvents(response, resume, onMessage)
  return response
}, Effect.scoped)
