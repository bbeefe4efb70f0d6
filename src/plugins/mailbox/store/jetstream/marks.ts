// Each mark is a record under `mark.<uid>.<hash of its key>`. A batch can't delete, so null clears one.
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Commit, Mark } from "../MailStore.ts"
import type { Outgoing, Records } from "./records.ts"

const MarkRecord = Schema.NullOr(Schema.Struct({ id: Schema.Int, expiresAt: Schema.NullOr(Schema.Int) }))

const markSubject = (records: Records, uid: number, key: string) =>
  records.subject(`mark.${uid}.${hash("sha256", key, "base64url")}`)

const lifetimeHeader = (mark: Mark | null, now: number) => {
  if (mark === null) return { "Nats-TTL": "1s" }
  if (mark.expiresAt === null) return undefined
  return { "Nats-TTL": `${Math.max(1, Math.ceil((mark.expiresAt - now) / 1000))}s` }
}

/**
 * Sets every new mark, and clears old ones only while the batch has `room` for more messages.
 * A mark that is left points at mail that is gone, which is harmless.
 */
export const packMarks = (
  records: Records,
  uid: number,
  marks: Commit["marks"],
  now: number,
  room: number,
) => {
  const messages: Array<Outgoing> = []
  const add = (key: string, mark: Mark | null) =>
    messages.push(...records.pack(markSubject(records, uid, key), mark, undefined, lifetimeHeader(mark, now)))
  for (const [key, mark] of marks) if (mark !== null) add(key, mark)
  for (const [key, mark] of marks) if (mark === null && messages.length < room) add(key, null)
  return messages
}

export const makeMarkReader = (records: Records) => {
  const read = records.reader(MarkRecord)
  return (uid: number, key: string) =>
    Effect.map(read({ last_by_subj: markSubject(records, uid, key) }), (found) => found?.meta ?? undefined)
}
