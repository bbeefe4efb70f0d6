import type { IncomingMessage } from "node:http"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import { refusal } from "./refusal.ts"

const utf8 = new TextDecoder("utf-8", { fatal: true })
const notText = refusal(400, "BAD_REQUEST", "The request body is not UTF-8 text.")

const decode = (chunks: ReadonlyArray<Buffer>) => {
  try {
    return utf8.decode(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks))
  } catch {
    return notText
  }
}

const tooLarge = (mostBytes: number) =>
  refusal(413, "PAYLOAD_TOO_LARGE", `The request body is over the limit of ${mostBytes} bytes.`)

/** The body as text, or the refusal to send. `request.text` would turn bad bytes into other characters. */
export const readBody = (
  request: HttpServerRequest,
  mostBytes: number,
): Effect.Effect<string | HttpServerResponse> =>
  Effect.callback((resume) => {
    // A client that is still sending often misses an early answer, so a near miss is read to its end.
    const mostRead = mostBytes * 2
    if (Number(request.headers["content-length"]) > mostRead)
      return resume(Effect.succeed(tooLarge(mostBytes)))
    const source = request.source as IncomingMessage
    const chunks: Array<Buffer> = []
    let bytes = 0
    source.on("data", (chunk: Buffer) => {
      bytes += chunk.length
      if (bytes <= mostBytes) chunks.push(chunk)
      else if (bytes > mostRead) resume(Effect.succeed(tooLarge(mostBytes)))
    })
    source.on("end", () => resume(Effect.succeed(bytes > mostBytes ? tooLarge(mostBytes) : decode(chunks))))
  })
