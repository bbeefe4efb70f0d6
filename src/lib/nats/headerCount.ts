// A megabyte of headers is some 200,000 of them, too many to work through for each message of a reply.
// The client has no public way to count them before they are parsed, so this reads its own fields.
import type { Msg } from "@nats-io/transport-node"

/** Don't read the headers of a message that has more. */
export const maxHeaders = 1000

interface RawMsg {
  readonly _msg: { readonly hdr: number }
  readonly _rdata: Uint8Array
}

const lineFeed = 10

/** A block is a version line, the headers, and an empty line. */
export const headersInBlock = (block: Uint8Array): number => {
  let lines = 0
  for (const byte of block) if (byte === lineFeed) lines++
  return Math.max(0, lines - 2)
}

export const headerCount = (message: Msg): number => {
  const { _msg: line, _rdata: bytes } = message as unknown as RawMsg
  return line.hdr > 0 ? headersInBlock(bytes.subarray(0, line.hdr)) : 0
}
