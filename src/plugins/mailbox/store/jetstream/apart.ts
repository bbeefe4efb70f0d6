// A large document is a record of its own under `document.<uid>.<hash of its key>`, and the head holds its digest.
// So a commit writes only the large documents that it changes.
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Outgoing, Records } from "./records.ts"

const maxInlineLength = 2048

export const ApartRecord = Schema.Struct({
  uid: Schema.Int,
  digests: Schema.Record(Schema.String, Schema.String),
})

/** By key. */
export type Apart = ReadonlyMap<string, { readonly digest: string; readonly text: string }>

const digestOf = (text: string) => hash("sha256", text, "base64url")
const subjectOf = (records: Records, uid: number, key: string) =>
  records.subject(`document.${uid}.${digestOf(key)}`)

/** Applies changes to a mailbox's documents. A large one stays in the head if the batch has no `room` for it. */
export const placeDocuments = (
  records: Records,
  uid: number,
  before: { readonly inline: Readonly<Record<string, string>>; readonly apart: Apart },
  changes: ReadonlyMap<string, string | null>,
  room: number,
) => {
  const inline = { ...before.inline }
  const apart = new Map(before.apart)
  const messages: Array<Outgoing> = []
  for (const [key, text] of changes) {
    const hasRoom = messages.length < room
    const wasApart = apart.delete(key)
    delete inline[key]
    if (text !== null && text.length > maxInlineLength && hasRoom) {
      const digest = digestOf(text)
      const [only, another] = records.pack(subjectOf(records, uid, key), digest, Buffer.from(text))
      if (only !== undefined && another === undefined) {
        messages.push(only)
        apart.set(key, { digest, text })
        continue
      }
    }
    if (text !== null) inline[key] = text
    // A batch can't delete. A record that is left for want of room goes with its mailbox.
    if (wasApart && hasRoom)
      messages.push(...records.pack(subjectOf(records, uid, key), "", undefined, { "Nats-TTL": "1s" }))
  }
  return { inline, apart, messages }
}

/**
 * Gives the function that reads the documents which a head lists, unless they are `known`.
 * It leaves out those that a later commit has replaced, and those that can't be read.
 */
export const makeApartReader = (records: Records) => {
  const readRecord = records.reader(Schema.String, () => "")
  return Effect.fnUntraced(function* ({ uid, digests }: typeof ApartRecord.Type, known: Apart) {
    const read = ([key, digest]: [string, string]) => {
      const same = known.get(key)
      if (same?.digest === digest) return Effect.succeed([[key, same] as const])
      return Effect.map(readRecord({ last_by_subj: subjectOf(records, uid, key) }), (found) =>
        found?.meta === digest ? [[key, { digest, text: Buffer.from(found.bytes).toString() }] as const] : [],
      )
    }
    const found = yield* Effect.forEach(Object.entries(digests), read, { concurrency: 8 })
    return new Map(found.flat()) as Apart
  })
}
