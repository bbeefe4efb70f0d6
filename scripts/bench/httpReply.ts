export interface HttpReply {
  readonly status: number
  readonly body: Buffer
}

/**
 * Splits a keep-alive connection's bytes into replies, for a client with one request in flight.
 * Far cheaper than node:http, which would cost as much CPU as the server being measured.
 */
export function replyReader(onReply: (reply: HttpReply) => void): (bytes: Buffer) => void {
  let parts: Array<Buffer> = []
  let received = 0
  let needed = 0
  return (bytes) => {
    parts.push(bytes)
    received += bytes.length
    if (received < needed) return
    const whole = parts.length === 1 ? bytes : Buffer.concat(parts)
    const parsed = parse(whole)
    if (typeof parsed === "number") {
      parts = [whole]
      needed = parsed
    } else {
      parts = []
      received = needed = 0
      onReply(parsed)
    }
  }
}

/** The reply, or the least number of bytes at which another attempt is worthwhile. */
function parse(bytes: Buffer): HttpReply | number {
  const headEnd = bytes.indexOf("\r\n\r\n")
  if (headEnd === -1) return bytes.length + 1
  const head = bytes.toString("latin1", 0, headEnd)
  const status = Number(head.slice(9, 12))
  const bodyStart = headEnd + 4

  const length = /\ncontent-length: *(\d+)/i.exec(head)?.[1]
  if (length === undefined && /\ntransfer-encoding: *chunked/i.test(head)) {
    const body = parseChunks(bytes, bodyStart)
    return typeof body === "number" ? body : { status, body }
  }
  const end = bodyStart + Number(length ?? 0)
  return bytes.length < end ? end : { status, body: bytes.subarray(bodyStart, end) }
}

function parseChunks(bytes: Buffer, start: number): Buffer | number {
  const chunks: Array<Buffer> = []
  for (let position = start; ;) {
    const lineEnd = bytes.indexOf("\r\n", position)
    if (lineEnd === -1) return bytes.length + 1
    const size = Number.parseInt(bytes.toString("latin1", position, lineEnd), 16)
    position = lineEnd + 2 + size + 2
    if (bytes.length < position) return position
    if (size === 0) return Buffer.concat(chunks)
    chunks.push(bytes.subarray(lineEnd + 2, position - 2))
  }
}
