// Reads a response as JSON or as an event stream, no faster than its messages are passed on.
import type { IncomingMessage } from "node:http"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Sse from "effect/encoding/Sse"
import { readResponseBody } from "../../lib/readBody.ts"
import { nextChunk } from "../Stdio.ts"
import { isTimeout, RelayError } from "./Endpoint.ts"

export const mostMessageBytes = 64 * 1024 * 1024

const tooLarge = () =>
  new RelayError({ message: `the server sent a message of more than ${mostMessageBytes} bytes` })

export const cutShort = (response: IncomingMessage): RelayError =>
  new RelayError({
    message: `the server's reply ended before its answer${response.errored ? ` (${response.errored.message})` : ""}`,
    timedOut: isTimeout(response.errored),
  })

export const isEventStream = (response: IncomingMessage): boolean =>
  response.statusCode === 200 &&
  response.headers["content-type"]?.toLowerCase().startsWith("text/event-stream") === true

export const readText = (response: IncomingMessage): Effect.Effect<string, RelayError> =>
  Effect.mapBoth(readResponseBody(response, mostMessageBytes), {
    onSuccess: (body) => body.toString().trim(),
    onFailure: (reason) => (reason === "too_large" ? tooLarge() : cutShort(response)),
  })

/** What is needed to reopen a stream where it broke off. */
export interface Bookmark {
  lastEventId?: string | undefined
  retryMs?: number
}

/** Hands each event's data on, until the stream ends or `handle` gives true. Says whether it did. */
export const readEvents = Effect.fnUntraced(function* (
  response: IncomingMessage,
  bookmark: Bookmark,
  handle: (data: string) => Effect.Effect<boolean>,
) {
  const events: Array<Sse.AnyEvent> = []
  const parser = Sse.makeParser((event) => events.push(event), { maxEventSize: mostMessageBytes })
  response.setEncoding("utf8")
  for (
    let chunk = yield* nextChunk<string>(response);
    chunk !== undefined;
    chunk = yield* nextChunk<string>(response)
  ) {
    if (parser.feed(chunk) !== undefined) return yield* tooLarge()
    for (const event of events.splice(0)) {
      if (event._tag === "Retry") bookmark.retryMs = Duration.toMillis(event.duration)
      else {
        // An id that no header can carry is no use for resuming.
        if (event.id !== undefined)
          bookmark.lastEventId = /^\P{Cc}+$/u.test(event.id)
            ? Buffer.from(event.id).toString("latin1")
            : undefined
        if (event.event === "message" && event.data !== "" && (yield* handle(event.data))) return true
      }
    }
  }
  return isTimeout(response.errored) ? yield* cutShort(response) : false
})
