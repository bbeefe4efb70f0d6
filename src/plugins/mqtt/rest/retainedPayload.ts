// Reading a retained payload whole, or in parts, on every broker that mqdesk serves the route for.
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../../lib/schema/Field.ts"
import type { Call } from "../../../toolkit/Call.ts"
import { checkOffset, cutMessageToFit, nextOffsetOutput, offsetField } from "../../../toolkit/Payload.ts"

/** A tool's reply stays small enough for any client. */
const defaultToolBytes = 48_000
const envelopeBytes = 300
/** EMQX leaves out a retained payload that is larger. */
const maxWholeBytes = 1024 * 1024

export const payloadQuery = {
  max_bytes: Field.optional(Field.intBetween(1000, 8_000_000), "Caps the reply. A tool's default is 48000."),
  payload_offset: offsetField,
}

type PayloadQuery = Schema.Struct.Type<typeof payloadQuery>

export const payloadFields = {
  payload: Schema.optionalKey(Schema.String),
  truncated: Schema.optionalKey(Schema.Boolean),
  ...nextOffsetOutput,
  payload_digest: Schema.optionalKey(Schema.String),
}

const addPayload = <Row extends { readonly topic: string }>(
  row: Row,
  whole: Buffer,
  { max_bytes, payload_offset = 0 }: PayloadQuery,
  { from }: Pick<Call, "from">,
): Row & Schema.Struct.Type<typeof payloadFields> => {
  const maxBytes = max_bytes ?? (from === "rest_api" ? undefined : defaultToolBytes)
  const rest = whole.subarray(payload_offset)
  if (maxBytes === undefined)
    return rest.length > maxWholeBytes ? row : { ...row, payload: rest.toString("base64") }
  // Not every broker gives a message an id, by which a reader of parts would notice that it was replaced.
  const digest = { payload_digest: hash("sha256", whole, "hex").slice(0, 16) }
  const shown = {
    ...row,
    ...digest,
    payload: rest.toString("base64", 0, maxBytes),
    payload_encoding: "base64" as const,
  }
  const { topic, payload, truncated, next_payload_offset } = cutMessageToFit(
    shown,
    maxBytes - envelopeBytes,
    payload_offset,
  )
  return {
    ...row,
    topic,
    payload,
    ...(truncated && { truncated }),
    ...((truncated || payload_offset > 0) && digest),
    ...(next_payload_offset !== undefined && { next_payload_offset }),
  }
}

/** Adds as much of the payload to a row as the caller asked for, in base64. */
export const withPayload = <Row extends { readonly topic: string }>(
  row: Row,
  whole: Buffer,
  query: PayloadQuery,
  call: Pick<Call, "from">,
) => Effect.map(checkOffset(whole.length, query.payload_offset), () => addPayload(row, whole, query, call))
