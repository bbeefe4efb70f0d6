// Responses whose request stays open until their last byte has left the process.
import type { ServerResponse } from "node:http"
import { toServerResponse } from "@effect/platform-node/NodeHttpServerRequest"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Stream from "effect/Stream"

/** Up to this length, a reply is handed to the operating system in the call that writes it. */
export const maxImmediateLength = 16 * 1024

/**
 * Ends a body once all of it has left the process. A disconnect before then interrupts the request, so its Scope
 * closes with a failure and what the call consumed is given back.
 */
export const untilSent = (request: HttpServerRequest) =>
  Stream.fromEffectDrain(
    Effect.callback<void>((resume) => {
      const response = toServerResponse(request) as ServerResponse
      response.write("", (error) =>
        resume(error || response.socket?.destroyed ? Effect.interrupt : Effect.void),
      )
    }),
  )

export const textUntilSent = (
  request: HttpServerRequest,
  text: string,
  options: HttpServerResponse.Options,
): HttpServerResponse.HttpServerResponse =>
  HttpServerResponse.stream(
    Stream.concat(Stream.encodeText(Stream.succeed(text)), untilSent(request)),
    options,
  )
