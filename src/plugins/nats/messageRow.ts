import type { Msg, MsgHdrs } from "@nats-io/transport-node"
import * as Schema from "effect/Schema"
import { headerCount, headersInBlock, maxHeaders } from "../../lib/nats/headerCount.ts"
import { decodeHeaders } from "../../lib/nats/headers.ts"
import type { Caller } from "../../toolkit/Caller.ts"
import * as Payload from "../../toolkit/Payload.ts"
import type { StoredMessage } from "./storedMessages.ts"

export const messageFields = {
  headers: Schema.optionalKey(Schema.Record(Schema.String, Schema.String)),
  omitted_headers: Schema.optionalKey(Schema.Int),
  ...Payload.payloadOutput,
}

/** On a copied or republished message, the server's headers name the stream and subject that it came from. */
const mayNameOthers = (header: string) =>
  /^nats-(?!msg-id$|ttl$|marker-reason$|incr$|service-error)/i.test(header)

/** A message's headers, or only their number if there are too many to parse. */
type Headers = MsgHdrs | number | undefined

export const headersOf = (message: Msg): Headers => {
  const count = headerCount(message)
  return count > maxHeaders ? count : message.headers
}

export const storedHeadersOf = ({ headerBlock }: StoredMessage): Headers => {
  if (headerBlock === undefined) return undefined
  const count = headersInBlock(headerBlock)
  return count > maxHeaders ? count : decodeHeaders(headerBlock)
}

const showHeaders = (caller: Caller, headers: MsgHdrs | number, maxBytes: number) => {
  if (typeof headers === "number") return { omitted_headers: headers }
  const all = [...headers]
    .filter(([name]) => caller.allow === undefined || !mayNameOthers(name))
    .map(([name, values]) => [name, values.join(", ")] as const)
  const shown = Payload.headersThatFit(all, maxBytes)
  return {
    ...(shown.length > 0 && { headers: Object.fromEntries(shown) }),
    ...(shown.length < all.length && { omitted_headers: all.length - shown.length }),
  }
}

/** The part of a message that a call asks for. */
export interface Part {
  readonly max_bytes: number
  readonly payload_offset?: number | undefined
}

export const messageRow = (caller: Caller, data: Uint8Array, headers: Headers, part: Part) => ({
  ...(headers !== undefined && showHeaders(caller, headers, part.max_bytes)),
  ...Payload.showPayload(
    Buffer.from(data.buffer, data.byteOffset, data.length),
    part.max_bytes,
    part.payload_offset,
  ),
})

/** Cuts a row that is a reply's only one. */
export const fitAlone = <Row extends Payload.EncodedPayload>(row: Row, part: Part) =>
  Payload.cutMessageToFit(row, part.max_bytes - Payload.envelopeBytes, part.payload_offset)
