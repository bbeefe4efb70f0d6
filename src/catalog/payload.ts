// How a message's bytes appear in a result.
import { isUtf8 } from "node:buffer"

const isContinuationByte = (byte = 0) => (byte & 0xc0) === 0x80

/** The longest start of valid UTF-8 that fits and ends on a whole character. */
export const cutText = (text: Buffer, mostBytes: number): string => {
  let end = mostBytes
  while (isContinuationByte(text[end])) end--
  return text.toString("utf8", 0, end)
}

/** As text if it is text, or else as base64, cut to this many of its bytes. */
export const showPayload = (payload: Buffer, mostBytes: number) => {
  // Judged on the whole payload, or a cut inside a character would make text look binary.
  const isText = isUtf8(payload)
  return {
    payload: isText ? cutText(payload, mostBytes) : payload.toString("base64", 0, mostBytes),
    payload_encoding: isText ? ("plain" as const) : ("base64" as const),
    payload_bytes: payload.length,
    truncated: payload.length > mostBytes,
  }
}
