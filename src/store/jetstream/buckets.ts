import { Kvm } from "@nats-io/kv"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { type Bucket, type BucketOptions, Buckets, type Entry } from "../Buckets.ts"
import { StoreError } from "../StoreError.ts"
import { JetStream } from "./JetStream.ts"
import { apiCodeOf } from "../../lib/nats/jetStreamApi.ts"
import { untilElected } from "./connect.ts"

/** A reader further behind than this reads the whole bucket. */
const mostChanges = 500
const wrongRevision = new Set([10_071, 10_164])

/** As `expected`: like 0, but a key that was removed is not written either. */
export const neverWritten = -1

// A key-value key may hold few characters, and may not be empty.
const encodeKey = (key: string) => `k${Buffer.from(key).toString("base64url")}`
const decodeKey = (subject: string) =>
  Buffer.from(subject.slice(subject.lastIndexOf(".") + 2), "base64url").toString()

/** Each bucket is a JetStream key-value bucket. */
export const layer = Layer.effect(
  Buckets,
  Effect.gen(function* () {
    const { manager, attempt, nameOf, replicas } = yield* JetStream
    const kvm = new Kvm(manager.jetstream())

    const open = Effect.fnUntraced(function* <A>(
      name: string,
      schema: Schema.Codec<A, unknown>,
      options?: BucketOptions,
    ) {
      const codec = Schema.fromJsonString(Schema.toCodecJson(schema))
      const decode = Schema.decodeUnknownSync(codec)
      const encode = Schema.encodeSync(codec)
      const ttl = options?.lifetime === undefined ? 0 : Duration.toMillis(options.lifetime)
      // Without direct reads the leader answers, so a follower that is behind can't show a revoked key.
      const kv = yield* untilElected(
        attempt(() => kvm.create(nameOf(name), { history: 1, replicas, ttl, allow_direct: false })),
      )
      const stream = `KV_${nameOf(name)}`
      const subjectOf = (key: string) => `$KV.${nameOf(name)}.${encodeKey(key)}`

      /** The value is undefined where a removal's marker is. */
      const read = (selector: { seq: number } | { last_by_subj: string }) =>
        attempt(async () => {
          const message = await manager.streams.getMessage(stream, selector)
          if (message === null) return undefined
          const isLive = message.header.get("KV-Operation") === ""
          return {
            key: decodeKey(message.subject),
            revision: message.seq,
            live: isLive ? { value: decode(message.string()) } : undefined,
          }
        })
      type Stored = Effect.Success<ReturnType<typeof read>>
      const entriesIn = (found: ReadonlyArray<Stored>): Array<Entry<A>> =>
        found.flatMap((each) =>
          each?.live ? { key: each.key, revision: each.revision, value: each.live.value } : [],
        )

      const revision = Effect.map(
        attempt(() => manager.streams.info(stream)),
        (info) => info.state.last_seq,
      )
      const entries = attempt(() => manager.streams.info(stream, { subjects_filter: ">" })).pipe(
        Effect.flatMap(({ state }) =>
          Effect.forEach(Object.keys(state.subjects ?? {}), (last_by_subj) => read({ last_by_subj }), {
            concurrency: 64,
          }),
        ),
        Effect.map((found) => entriesIn(found).toSorted((a, b) => (a.key < b.key ? -1 : 1))),
      )
      const unlessOvertaken = (write: () => Promise<unknown>) =>
        Effect.catch(Effect.as(attempt(write), true), (error) =>
          wrongRevision.has(apiCodeOf(error) ?? 0) ? Effect.succeed(false) : Effect.fail(error),
        )

      const put = Effect.fnUntraced(function* (key: string, value: A, expected?: number) {
        const text = yield* Effect.try({ try: () => encode(value), catch: StoreError.from })
        if (expected === undefined)
          return yield* Effect.as(
            attempt(() => kv.put(encodeKey(key), text)),
            true,
          )
        if (expected === neverWritten)
          return yield* unlessOvertaken(() => kv.put(encodeKey(key), text, { previousSeq: 0 }))
        return yield* unlessOvertaken(() =>
          expected === 0 ? kv.create(encodeKey(key), text) : kv.update(encodeKey(key), text, expected),
        )
      })

      const remove = Effect.fnUntraced(function* (key: string, expected?: number) {
        while (true) {
          const current = yield* read({ last_by_subj: subjectOf(key) })
          if (current?.live === undefined || (expected ?? current.revision) !== current.revision) return false
          if (yield* unlessOvertaken(() => kv.delete(encodeKey(key), { previousSeq: current.revision })))
            return true
        }
      })

      const changesAfter = Effect.fnUntraced(function* (after: number) {
        const latest = yield* revision
        if (latest - after > mostChanges || latest < after)
          return { revision: latest, entries: yield* entries, removed: undefined }
        const found = yield* Effect.forEach(
          Array.from({ length: latest - after }),
          (_, n) => read({ seq: after + 1 + n }),
          { concurrency: 64 },
        )
        return {
          revision: latest,
          entries: entriesIn(found),
          removed: found.flatMap((each) => (each && !each.live ? each.key : [])),
        }
      })

      const get = (key: string) =>
        Effect.map(read({ last_by_subj: subjectOf(key) }), (found) => entriesIn([found])[0])
      return { get, entries, put, remove, changesAfter, revision } satisfies Bucket<A>
    })

    return { open }
  }),
)
