// Ranks by meaning. Vectors are stored, so that neither a restart nor another replica makes them again.
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { Buckets } from "../../../toolkit/core.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { unavailable } from "../MailboxError.ts"
import type { Embed } from "./model.ts"

export const Embedding = Schema.Struct({ digest: Schema.String, vector: Schema.Uint8ArrayFromBase64 })

/** Small models read no further than this. */
const maxCharacters = 2000
const maxAwaitedBacklog = 100

const dot = (a: Float32Array, b: Float32Array) => {
  let sum = 0
  for (let index = 0; index < a.length; index++) sum += (a[index] ?? 0) * (b[index] ?? 0)
  return sum
}

export const makeSemantic = Effect.fnUntraced(function* (model: string, embed: Embed) {
  const bucket = yield* (yield* Buckets).open("agent_embeddings", Embedding)
  const vectors = new Map<string, Float32Array>()
  const pending = new Map<string, (() => string) | undefined>()
  const lock = yield* Semaphore.make(1)
  const changed = yield* Latch.make()

  const vectorOf = Effect.fnUntraced(function* (name: string, text: string) {
    const digest = hash("sha256", `${model}\n${text}`, "base64")
    const stored = (yield* Effect.mapError(bucket.get(name), unavailable))?.value
    if (stored?.digest === digest) return new Float32Array(Uint8Array.from(stored.vector).buffer)
    const vector = Float32Array.from(yield* embed(text))
    yield* Effect.mapError(bucket.put(name, { digest, vector: new Uint8Array(vector.buffer) }), unavailable)
    return vector
  })

  const catchUp = Effect.gen(function* () {
    for (const [name, readText] of pending) {
      if (readText === undefined) {
        vectors.delete(name)
        yield* Effect.mapError(bucket.remove(name), unavailable)
      } else vectors.set(name, yield* vectorOf(name, readText().slice(0, maxCharacters)))
      const latest = pending.get(name)
      pending.delete(name)
      // The text changed while it was being embedded, so it is queued again.
      if (latest !== readText) pending.set(name, latest)
    }
  }).pipe(lock.withPermits(1))

  const embedChanges = changed.await.pipe(
    Effect.andThen(changed.close),
    Effect.andThen(catchUp),
    // What is still pending must be tried again when the job restarts.
    Effect.onError(() => changed.open),
  )
  yield* Jobs.start("embed agent profiles", Effect.forever(embedChanges))

  return {
    update: (name: string, readText: (() => string) | undefined) => {
      pending.set(name, readText)
      changed.openUnsafe()
    },
    /** Each agent's cosine similarity to the query, or undefined while many are still to be embedded. */
    similarities: Effect.fnUntraced(function* (query: string) {
      if (pending.size > maxAwaitedBacklog) return undefined
      yield* catchUp
      const wanted = yield* embed(query)
      return Array.from(vectors, ([name, vector]) => ({ name, similarity: dot(wanted, vector) }))
    }),
  }
})
