// Posts frames to the server.
import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"
import { readText } from "./body.ts"
import type { HttpHeaders } from "./httpRequest.ts"
import { RelayError } from "./RelayError.ts"
import { isLost, type Session, type Transport } from "./Session.ts"

/** For what a server handles at once: a handshake, a notification, a response or the end of a session. */
export const shortTimeoutMs = 30_000

const postHeaders = { "content-type": "application/json", accept: "application/json, text/event-stream" }

/** The error for an HTTP response that holds no JSON-RPC answer. */
export const httpError = ({ statusCode, statusMessage }: IncomingMessage, body: string): RelayError => {
  const advice = statusCode === 401 ? " Check MQDESK_KEY, or the Authorization given with --header." : ""
  return new RelayError({
    message: `the server gave no answer, only HTTP ${statusCode} ${statusMessage}: ${body.slice(0, 500) || "no body"}${advice}`,
  })
}

export const post = ({ send }: Transport, body: string, headers: HttpHeaders, idleTimeoutMs: number) =>
  send({ method: "POST", headers: { ...postHeaders, ...headers }, body, idleTimeoutMs })

/** Posts a frame that gets no answer. Returns false if the session is lost. */
export const deliver = Effect.fnUntraced(
  function* (transport: Transport, session: Session, text: string, headers: HttpHeaders = session.headers) {
    const response = yield* post(transport, text, headers, shortTimeoutMs)
    if (isLost(response, session)) return false
    if ((response.statusCode ?? 0) < 300) return true
    return yield* httpError(response, yield* readText(response))
  },
  (effect) => Effect.scoped(effect),
)
