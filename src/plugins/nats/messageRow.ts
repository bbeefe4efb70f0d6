import type { MsgHdrs } from "@nats-io/transport-node"
import * as Schema from "effect/Schema"
import type { Caller } from "../../toolkit/Caller.ts"
import * as Payload from "../../toolkit/Payload.ts"

export const messageFields = {
  headers: Schema.optionalKey(Schema.Record(Schema.String, Schema.String)),
  ...Payload.payloadOutput,
}

/** On a copied or republished message, the server's headers name the stream and subject that it came from. */
const mayNameOthers = (header: string) => /^nats-(?!msg-id$|ttl$|service-error)/i.test(header)

export const messageRow = (caller: Caller, data: Uint8Array, headers: MsgHdrs | undefined) => {
  const pairs =
    headers
      ?.keys()
      .filter((name) => caller.allow === undefined || !mayNameOthers(name))
      .map((name) => [name, headers.values(name).join(", ")] as const) ?? []
  return {
    ...(pairs.length > 0 && { headers: Object.fromEntries(pairs) }),
    ...Payload.showPayload(Buffer.from(data.buffer, data.byteOffset, data.length)),
  }
}
