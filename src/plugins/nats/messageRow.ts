import type { MsgHdrs } from "@nats-io/transport-node"
import * as Schema from "effect/Schema"
import * as Payload from "../../toolkit/Payload.ts"

export const messageFields = {
  headers: Schema.optionalKey(Schema.Record(Schema.String, Schema.String)),
  ...Payload.payloadOutput,
}

export const messageRow = (data: Uint8Array, headers: MsgHdrs | undefined) => {
  const pairs = headers?.keys().map((name) => [name, headers.values(name).join(", ")] as const) ?? []
  return {
    ...(pairs.length > 0 && { headers: Object.fromEntries(pairs) }),
    ...Payload.showPayload(Buffer.from(data.buffer, data.byteOffset, data.length)),
  }
}
