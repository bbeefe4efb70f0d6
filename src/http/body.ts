import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import { collectBody } from "../lib/readBody.ts"
import type { Caller } from "../toolkit/Caller.ts"
import type { ToolError } from "../toolkit/ToolError.ts"
import { refusal } from "./refusal.ts"

const utf8 = new TextDecoder("utf-8", { fatal: true })
const notText = refusal(400, "BAD_REQUEST", "The request body is not UTF-8 text.")

const decode = (bytes: Buffer) => {
  try {
    return utf8.decode(bytes)
  } catch {
    return notText
  }
}

const tooLarge = (maxBytes: number) =>
  refusal(413, "PAYLOAD_TOO_LARGE", `The request body is over the limit of ${maxBytes} bytes.`)

/** `request.text` would turn bad bytes into other characters. */
const readText = (request: HttpServerRequest, maxBytes: number): Effect.Effect<string | HttpServerResponse> =>
  Effect.callback((resume) => {
    // A client that is still sending often misses an early answer, so a body a little too large is read to its end.
    const maxDrainedBytes = maxBytes * 2
    if (Number(request.headers["content-length"]) > maxDrainedBytes)
      return resume(Effect.succeed(tooLarge(maxBytes)))
    collectBody(request.source as IncomingMessage, maxBytes, maxDrainedBytes, (body) =>
      resume(Effect.succeed(body === "too_large" ? tooLarge(maxBytes) : decode(body))),
    )
  })

const noLongerAdmitted = ({ code, message }: ToolError) =>
  code === "permission_denied"
    ? refusal(401, "UNAUTHORIZED", message, { "www-authenticate": 'Bearer error="invalid_token"' })
    : refusal(503, "SERVICE_UNAVAILABLE", message, { "retry-after": "1" })

/** The body as text, or the refusal to send. A body may arrive long after its key was checked. */
export const readBody = (
  request: HttpServerRequest,
  { standing }: Caller,
  maxBytes: number,
): Effect.Effect<string | HttpServerResponse> =>
  Effect.flatMap(readText(request, maxBytes), (body) =>
    standing === undefined || standing.isTrusted()
      ? Effect.succeed(body)
      : Effect.match(standing.confirm, { onSuccess: () => body, onFailure: noLongerAdmitted }),
  )
