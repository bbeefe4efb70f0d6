// Puts a reply on the wire as JSON or as an event stream, as the client accepts.
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { maxImmediateLength, textUntilSent, untilSent } from "../http/sent.ts"
import type { Reply } from "./answer.ts"

export interface Accepts {
  readonly json: boolean
  readonly events: boolean
}

const both: Accepts = { json: true, events: true }

export const parseAccept = (header: string | undefined): Accepts => {
  if (header === "application/json, text/event-stream" || !header?.trim()) return both
  const ranges = header
    .toLowerCase()
    .split(",")
    .map((range) => range.split(";").map((part) => part.trim()))
  // The most specific range that matches decides.
  const allows = (...types: ReadonlyArray<string>) => {
    const range = types.map((type) => ranges.find(([given]) => given === type)).find(Boolean)
    return range !== undefined && !range.some((part) => /^q=0(\.0*)?$/.test(part))
  }
  return {
    json: allows("application/json", "application/*", "*/*"),
    events: allows("text/event-stream", "text/*", "*/*"),
  }
}

const asEvents = {
  contentType: "text/event-stream",
  headers: { "cache-control": "no-cache", "x-accel-buffering": "no" },
}

// JSON text has no raw line break, so one data line holds it.
const event = (text: string) => `event: message\ndata: ${text}\n\n`

const accepted = HttpServerResponse.empty({ status: 202 })

export const whole = (
  reply: Reply | undefined,
  accepts: Accepts = both,
): HttpServerResponse.HttpServerResponse => {
  if (reply === undefined) return accepted
  // HTTP must answer something; an empty stream does so without answering the request.
  if (reply.withdrawn && accepts.events) return HttpServerResponse.text("", asEvents)
  return accepts.json || reply.status !== 200
    ? HttpServerResponse.text(reply.text, { status: reply.status, contentType: "application/json" })
    : HttpServerResponse.text(event(reply.text), asEvents)
}

/** Like `whole`, for the reply to a call, which may have to be undone if the reply is cut off. */
export const confirmed = (
  request: HttpServerRequest,
  reply: Reply | undefined,
  accepts: Accepts,
): HttpServerResponse.HttpServerResponse => {
  const response = whole(reply, accepts)
  if (
    reply === undefined ||
    reply.withdrawn ||
    reply.status !== 200 ||
    reply.text.length <= maxImmediateLength
  )
    return response
  return accepts.json
    ? textUntilSent(request, reply.text, { contentType: "application/json" })
    : textUntilSent(request, event(reply.text), asEvents)
}

const keepAlives = Stream.map(Stream.tick("15 seconds"), () => ": keep-alive\n\n")

/** Streams a call's notifications, then its reply. The call ends with the request's Scope. */
export const streamed = Effect.fnUntraced(function* (
  request: HttpServerRequest,
  call: (
    notify: (text: string) => Effect.Effect<void>,
  ) => Effect.Effect<Reply | undefined, never, Scope.Scope>,
) {
  // A slow reader loses old progress rather than hold up the call. The reply comes last, so it stays.
  const events = yield* Queue.sliding<string, Cause.Done>(64)
  const send = (text: string) => Effect.asVoid(Queue.offer(events, event(text)))
  yield* call(send).pipe(
    Effect.flatMap((reply) => (reply === undefined || reply.withdrawn ? Effect.void : send(reply.text))),
    Effect.ensuring(Queue.end(events)),
    Effect.forkScoped({ startImmediately: true }),
  )
  const body = Stream.merge(Stream.fromQueue(events), keepAlives, { haltStrategy: "left" })
  return HttpServerResponse.stream(Stream.concat(Stream.encodeText(body), untilSent(request)), asEvents)
})
