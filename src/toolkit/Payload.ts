// How a message's bytes appear in arguments and results.
import { isUtf8 } from "node:buffer"
import * as Schema from "effect/Schema"
import * as Field from "../lib/schema/Field.ts"

const isContinuationByte = (byte = 0) => (byte & 0xc0) === 0x80

/** The longest start of valid UTF-8 that fits and ends on a whole character. */
export const cutText = (text: Buffer, maxBytes: number): string => {
  let end = maxBytes
  while (isContinuationByte(text[end])) end--
  return text.toString("utf8", 0, end)
}

/** As text if it is text, or else as base64, cut to this many of its bytes. */
export const showPayload = (payload: Buffer, maxBytes = 64 * 1024) => {
  // Judged on the whole payload, or a cut inside a character would make text look binary.
  const isText = isUtf8(payload)
  return {
    payload: isText ? cutText(payload, maxBytes) : payload.toString("base64", 0, maxBytes),
    payload_encoding: isText ? ("plain" as const) : ("base64" as const),
    payload_bytes: payload.length,
    truncated: payload.length > maxBytes,
  }
}

export const PayloadEncoding = Schema.Literals(["plain", "base64"])

/** The fields that `showPayload` gives. */
export const payloadOutput = {
  payload: Schema.String,
  payload_encoding: PayloadEncoding,
  payload_bytes: Field.required(Schema.Int, "The size before any cut."),
  truncated: Schema.Boolean,
}

export const encodingField = Field.withDefault(PayloadEncoding, "plain", "Use base64 for binary data.")

interface GivenPayload {
  readonly payload: string
  readonly payload_encoding: typeof PayloadEncoding.Type
}

export const isEncodedBase64 = Schema.is(Schema.String.check(Schema.isBase64()))

/** `Buffer.from` skips or replaces what it can't read, which would send something else. */
export const isEncodedAsStated = Schema.makeFilter(({ payload, payload_encoding }: GivenPayload) => {
  const issue =
    payload_encoding === "base64"
      ? isEncodedBase64(payload) || "expected padded base64, as payload_encoding says"
      : payload.isWellFormed() || "is not valid Unicode; send binary data as base64"
  return issue === true || { path: ["payload"], issue }
})

export const payloadBytes = ({ payload, payload_encoding }: GivenPayload): Buffer =>
  Buffer.from(payload, payload_encoding === "base64" ? "base64" : "utf8")
