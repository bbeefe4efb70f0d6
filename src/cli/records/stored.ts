// Every stored record as text, whatever its schema.
import type { DatabaseSync } from "node:sqlite"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { decodeKey } from "../../store/jetstream/buckets.ts"
import { ownStreams } from "../../store/jetstream/copies.ts"
import type { JetStream } from "../../store/jetstream/JetStream.ts"
import { StoreError } from "../../store/StoreError.ts"
import type { Place } from "../../store/unreadable.ts"
import { auditParts } from "./schemas.ts"

export interface StoredText extends Place {
  readonly text: unknown
}

/** The buckets come first, and then the audit log, which is large, from its newest record. */
export type Records = Stream.Stream<StoredText, StoreError>

export const recordsInSqlite = (database: DatabaseSync): Records => {
  async function* rows() {
    for (const sql of [
      "SELECT bucket, key, value AS text FROM entries",
      "SELECT 'audit' AS bucket, id AS key, records AS text FROM audit ORDER BY id DESC",
    ])
      for (const { bucket, key, text } of database.prepare(sql).iterate())
        yield { bucket: String(bucket), key: String(key), text }
  }
  return Stream.fromAsyncIterable(rows(), StoreError.from)
}

export const recordsInJetStream = (jetStream: JetStream["Service"]): Records => {
  const { manager, attempt, nameOf } = jetStream
  const bucketOf = (stream: string) => stream.replace(/^KV_/, "").slice(nameOf("").length)
  type Selector = { seq: number } | { last_by_subj: string }

  const read = (stream: string, selectors: Stream.Stream<Selector, StoreError>): Records =>
    selectors.pipe(
      Stream.mapEffect((selector) => attempt(() => manager.streams.getMessage(stream, selector)), {
        concurrency: 64,
      }),
      Stream.filter((message) => message !== null),
      Stream.filter((message) => message.header.get("KV-Operation") === ""),
      Stream.map((message) => ({
        bucket: bucketOf(stream),
        key: stream.startsWith("KV_") ? decodeKey(message.subject) : String(message.seq),
        text: message.string(),
      })),
    )

  const subjectsOf = (stream: string) =>
    Stream.fromIterableEffect(
      Effect.map(
        attempt(() => manager.streams.info(stream, { subjects_filter: ">" })),
        ({ state }) => Object.keys(state.subjects ?? {}).map((last_by_subj) => ({ last_by_subj })),
      ),
    )
  const sequences = (first: number, last: number) =>
    Stream.iterate({ seq: last }, ({ seq }) => ({ seq: seq - 1 })).pipe(
      Stream.takeWhile(({ seq }) => seq >= Math.max(first, 1)),
    )

  return Stream.unwrap(
    Effect.map(ownStreams(jetStream), (streams) => {
      const buckets = streams.filter(({ config }) => config.name.startsWith("KV_"))
      const audit = streams.filter(({ config }) => auditParts.has(bucketOf(config.name)))
      return Stream.flatten(
        Stream.fromIterable([
          ...buckets.map(({ config }) => read(config.name, subjectsOf(config.name))),
          ...audit.map(({ config, state }) => read(config.name, sequences(state.first_seq, state.last_seq))),
        ]),
      )
    }),
  )
}
