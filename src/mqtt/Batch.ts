// The messages of one collect, kept within its count and its byte budget.
import * as Schema from "effect/Schema"
import { showPayload } from "../catalog/payload.ts"
import * as Field from "../schema/Field.ts"
import type { Message } from "./MqttBroker.ts"

export const mostPayloadBytes = 64 * 1024

export const Row = Schema.Struct({
  topic: Schema.String,
  qos: Schema.Int,
  retain: Schema.Boolean,
  payload: Schema.String,
  payload_encoding: Schema.Literals(["plain", "base64"]),
  payload_bytes: Field.required(Schema.Int, "The size before any cut."),
  truncated: Schema.Boolean,
})
export type Row = typeof Row.Type

const toRow = ({ topic, qos, retain, payload }: Message): Row => ({
  topic,
  qos,
  retain,
  ...showPayload(payload, mostPayloadBytes),
})

/** A reply holds each row twice: as JSON, and as that JSON escaped again inside a text block. */
export const replyBytes = (row: Row): number => {
  const json = JSON.stringify(row)
  return Buffer.byteLength(json) + Buffer.byteLength(JSON.stringify(json))
}

export class Batch {
  readonly rows: Array<Row> = []
  /** The limit that closed the batch, once one has. */
  full: "max_messages" | "max_bytes" | undefined
  readonly #mostRows: number
  #bytesLeft: number

  constructor(mostRows: number, budget: number) {
    this.#mostRows = mostRows
    this.#bytesLeft = budget
  }

  add(message: Message): void {
    if (this.full !== undefined) return
    const row = toRow(message)
    const cost = replyBytes(row)
    if (cost > this.#bytesLeft) {
      if (this.rows.length === 0) this.rows.push(row)
      this.full = "max_bytes"
      return
    }
    this.#bytesLeft -= cost
    if (this.rows.push(row) === this.#mostRows) this.full = "max_messages"
  }
}
