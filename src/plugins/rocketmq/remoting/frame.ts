// A frame is: i32 length of the rest, u8 header form, u24 header length, header, body.
import * as Schema from "effect/Schema"
import { ByteReader } from "./ByteReader.ts"

/** The same limit as RocketMQ's own clients and servers have. */
export const maxFrameBytes = 16 * 1024 * 1024

/** 4.9.8's ordinal: new enough for standard JSON routes, and too old to be told to reconnect. */
const clientVersion = 409

export type Fields = Readonly<Record<string, string>>

export interface Frame {
  readonly code: number
  /** The ordinal of the sender's release. */
  readonly version: number
  readonly opaque: number
  readonly isReply: boolean
  readonly remark: string
  readonly fields: Fields
  readonly body: Buffer
}

export function encodeRequest(code: number, opaque: number, extFields: Fields): Buffer {
  const header = JSON.stringify({
    code,
    language: "OTHER",
    version: clientVersion,
    opaque,
    flag: 0,
    extFields,
  })
  const length = Buffer.byteLength(header)
  const frame = Buffer.allocUnsafe(8 + length)
  frame.writeUInt32BE(4 + length, 0)
  frame.writeUInt32BE(length, 4)
  frame.write(header, 8)
  return frame
}

const Header = Schema.Struct({
  code: Schema.Int,
  version: Schema.optionalKey(Schema.Int),
  opaque: Schema.Int,
  flag: Schema.Int,
  remark: Schema.optionalKey(Schema.NullOr(Schema.String)),
  extFields: Schema.optionalKey(Schema.NullOr(Schema.Record(Schema.String, Schema.String))),
})

const jsonHeader = Schema.decodeUnknownSync(Schema.fromJsonString(Header))

function binaryHeader(bytes: Buffer): typeof Header.Type {
  const header = new ByteReader(bytes)
  const code = header.u16()
  header.u8() // The sender's language.
  const fixed = { code, version: header.u16(), opaque: header.i32(), flag: header.i32() }
  const remark = header.text(header.i32())
  const table = new ByteReader(header.bytes(header.i32()))
  const entries: Array<[string, string]> = []
  while (!table.done) entries.push([table.text(table.u16()), table.text(table.i32())])
  return { ...fixed, remark, extFields: Object.fromEntries(entries) }
}

function decodeFrame(bytes: Buffer): Frame {
  const frame = new ByteReader(bytes)
  const mark = frame.i32()
  const form = mark >>> 24
  if (form > 1) throw new RangeError("unknown header form")
  const headerBytes = frame.bytes(mark & 0xffffff)
  const header = form === 0 ? jsonHeader(headerBytes.toString()) : binaryHeader(headerBytes)
  return {
    code: header.code,
    version: header.version ?? 0,
    opaque: header.opaque,
    isReply: (header.flag & 1) === 1,
    remark: header.remark ?? "",
    fields: header.extFields ?? {},
    body: bytes.subarray(4 + headerBytes.length),
  }
}

/** Cuts a stream into frames. Chunks are joined only once a whole frame is there. */
export class FrameReader {
  #chunks: Array<Buffer> = []
  #bufferedBytes = 0
  #neededBytes = 4

  /** Throws on anything but frames, after which the stream is of no use. */
  push(chunk: Buffer): Array<Frame> {
    this.#chunks.push(chunk)
    this.#bufferedBytes += chunk.length
    if (this.#bufferedBytes < this.#neededBytes) return []

    let rest = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks)
    const frames: Array<Frame> = []
    for (;;) {
      this.#neededBytes = 4 + (rest.length < 4 ? 0 : rest.readUInt32BE(0))
      if (this.#neededBytes > 4 + maxFrameBytes) throw new RangeError("a frame is over 16 MiB")
      if (rest.length < this.#neededBytes) break
      frames.push(decodeFrame(rest.subarray(4, this.#neededBytes)))
      rest = rest.subarray(this.#neededBytes)
    }
    this.#chunks = rest.length === 0 ? [] : [rest]
    this.#bufferedBytes = rest.length
    return frames
  }
}
