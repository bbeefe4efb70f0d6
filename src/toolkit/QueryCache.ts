// A bounded cache of query results that tells each caller how old its value is. Identical misses share one load.
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { BoundedMap } from "../lib/BoundedMap.ts"
import { makeSharedLoads } from "../lib/sharedLoads.ts"

export type CacheStatus = "miss" | "hit" | "bypass"

export interface Observed<A> {
  readonly value: A
  /** RFC 3339. */
  readonly observedAt: string
  readonly freshnessMs: number
  readonly cacheStatus: CacheStatus
}

interface Loaded<A> {
  readonly value: A
  readonly observedAt: string
  readonly loadedAt: number
}

const observed = <A>(
  { value, observedAt }: Loaded<A>,
  freshnessMs: number,
  cacheStatus: CacheStatus,
): Observed<A> => ({ value, observedAt, freshnessMs, cacheStatus })

export const make = Effect.fnUntraced(function* (capacity: number) {
  const clock = yield* Clock.Clock
  // Finished results are kept apart from running loads, so that a full cache can't evict a load that others await.
  const stored = new BoundedMap<string, Loaded<unknown>>(capacity)
  const running = yield* makeSharedLoads(Duration.zero)
  const metrics = { hits: 0, misses: 0, bypasses: 0, evictions: 0, invalidations: 0, coalesced_waiters: 0 }
  /** Rises at each invalidation. The result of a load that began before one is not stored. */
  let generation = 0

  const loadAndStore = <A, E>(key: string, shouldStore: boolean, load: Effect.Effect<A, E>) => {
    const startedIn = generation
    return Effect.map(load, (value): Loaded<A> => {
      const loadedAt = clock.currentTimeMillisUnsafe()
      const loaded = { value, loadedAt, observedAt: new Date(loadedAt).toISOString() }
      if (shouldStore && generation === startedIn) {
        if (stored.size === capacity && !stored.has(key)) metrics.evictions++
        stored.set(key, loaded)
      }
      return loaded
    })
  }

  const joinOrLoad = <A, E>(key: string, shouldStore: boolean, load: Effect.Effect<A, E>) =>
    running.has(key).pipe(
      Effect.flatMap((isRunning) => {
        metrics[isRunning ? "coalesced_waiters" : shouldStore ? "misses" : "bypasses"]++
        return running.run(key, () => loadAndStore(key, shouldStore, load))
      }),
      Effect.map((loaded) => observed(loaded, 0, shouldStore ? "miss" : "bypass")),
    )

  /** Failures are never stored. When a load's last caller cancels, the load ends and its cleanup is awaited. */
  const get = <A, E>(key: string, ttlMs: number, load: Effect.Effect<A, E>): Effect.Effect<Observed<A>, E> =>
    Effect.suspend(() => {
      const hit = stored.get(key) as Loaded<A> | undefined
      const age = hit === undefined ? -1 : clock.currentTimeMillisUnsafe() - hit.loadedAt
      if (hit === undefined || age < 0 || age >= ttlMs)
        return joinOrLoad(key, ttlMs > 0 && capacity > 0, load)
      metrics.hits++
      return Effect.succeed(observed(hit, age, "hit"))
    })

  return {
    get,
    /** Cumulative counts. */
    metrics: metrics as Readonly<typeof metrics>,
    invalidate: Effect.suspend(() => {
      metrics.invalidations += stored.size
      generation++
      stored.clear()
      return running.forgetAll
    }),
  }
})
