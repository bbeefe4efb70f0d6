// Reads a whole response body, up to the limit on a message's size.
import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"
import { readResponseBody } from "../../lib/readBody.ts"
import { isTimeout, RelayError } from "./RelayError.ts"

export const maxMessageBytes = 64 * 1024 * 1024

export const tooLarge = (): RelayError =>
  new RelayError({ message: `the server sent a message of more than ${maxMessageBytes} bytes` })

export const endedEarly = (response: IncomingMessage): RelayError =>
  new RelayError({
    message: `the server's reply ended before its answer${response.errored ? ` (${response.errored.message})` : ""}`,
    timedOut: isTimeout(response.errored),
  })

export const readText = (response: IncomingMessage): Effect.Effect<string, RelayError> =>
  Effect.mapBoth(readResponseBody(response, maxMessageBytes), {
    onSuccess: (body) => body.toString().trim(),
    onFailure: (reason) => (reason === "too_large" ? tooLarge() : endedEarly(response)),
  })
