// Effect's Cache has one lookup function for all keys. Here each caller brings the load for its own key.
import * as Cache from "effect/Cache"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Hash from "effect/Hash"

/** A cache key that carries its load, and is compared by name alone. */
class NamedLoad implements Equal.Equal {
  readonly name: string
  readonly load: () => Effect.Effect<unknown, unknown>

  constructor(name: string, load: () => Effect.Effect<unknown, unknown>) {
    this.name = name
    this.load = load
  }

  [Equal.symbol](other: unknown): boolean {
    return other instanceof NamedLoad && other.name === this.name
  }

  [Hash.symbol](): number {
    return Hash.string(this.name)
  }
}

export type SharedLoads = Effect.Success<ReturnType<typeof makeSharedLoads>>

/**
 * Callers that use the same name share one load, whose outcome is kept for `timeToLive`. The load runs in its
 * first caller's context. When its last caller is interrupted, so is the load, and its cleanup is awaited.
 */
export const makeSharedLoads = (timeToLive: Duration.Input) =>
  Effect.map(
    Cache.makeWith((key: NamedLoad) => key.load(), { capacity: Infinity, timeToLive: () => timeToLive }),
    (cache) => ({
      run: <A, E>(name: string, load: () => Effect.Effect<A, E>) =>
        Cache.get(cache, new NamedLoad(name, load)) as Effect.Effect<A, E>,
      has: (name: string) => Cache.has(cache, new NamedLoad(name, () => Effect.void)),
      /** Running loads go on for their callers, but no new caller joins them. */
      forgetAll: Cache.invalidateAll(cache),
    }),
  )
