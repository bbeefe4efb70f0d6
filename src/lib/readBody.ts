// Reads the body of an HTTP request or response, up to a limit.
import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"

/**
 * Calls `done` with the body, or with `too_large`. A body over `maxBytes` is discarded, but still read until it
 * ends or passes `maxDrainedBytes`. It takes a callback because it runs for every request that the server gets.
 */
export const collectBody = (
  message: IncomingMessage,
  maxBytes: number,
  maxDrainedBytes: number,
  done: (body: Buffer | "too_large") => void,
): void => {
  const chunks: Array<Buffer> = []
  let bytes = 0
  message.on("data", (chunk: Buffer) => {
    const wasWithinLimit = bytes <= maxDrainedBytes
    bytes += chunk.length
    if (bytes <= maxBytes) chunks.push(chunk)
    else if (wasWithinLimit && bytes > maxDrainedBytes) done("too_large")
  })
  message.on("end", () => {
    if (bytes <= maxBytes) done(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks))
    else if (bytes <= maxDrainedBytes) done("too_large")
  })
}

/** A response's whole body. After a failure, the caller should destroy the request. */
export const readResponseBody = (
  response: IncomingMessage,
  maxBytes: number,
): Effect.Effect<Buffer, "too_large" | "cut_short"> =>
  Effect.callback((resume) => {
    const cutShort = () => resume(Effect.fail("cut_short"))
    if (response.destroyed) return cutShort()
    collectBody(response, maxBytes, maxBytes, (body) =>
      resume(body === "too_large" ? Effect.fail(body) : Effect.succeed(body)),
    )
    // A complete response ends before it closes.
    response.on("close", cutShort)
  })
