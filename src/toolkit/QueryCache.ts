// A bounded cache whose identical misses share one load. Effect's Cache can't say how a value was
// obtained, which callers are told, or give each key a loader of its own.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"

export type CacheStatus = "miss" | "hit" | "bypass"

export interface Observed<A> {
  readonly value: A
  /** RFC 3339. */
  readonly observedAt: string
  readonly freshnessMs: number
  readonly cacheStatus: CacheStatus
}

interface Loaded {
  readonly value: unknown
  readonly observedAt: string
  readonly loadedAt: number
}

export type QueryCache = Effect.Success<ReturnType<typeof make>>

export const make = Effect.fnUntraced(function* (capacity: number) {
  const clock = yield* Clock.Clock
  const fork = yield* FiberSet.makeRuntime()
  const stored = new Map<string, Loaded>()
  const loading = new Map<string, { readonly fiber: Fiber.Fiber<Loaded, unknown>; waiters: number }>()
  const metrics = { hits: 0, misses: 0, bypasses: 0, evictions: 0, invalidations: 0, coalesced_waiters: 0 }

  const store = (key: string, loaded: Loaded) => {
    stored.delete(key)
    stored.set(key, loaded)
    for (const oldest of stored.keys()) {
      if (stored.size <= capacity) break
      stored.delete(oldest)
      metrics.evictions++
    }
  }

  const start = (key: string, keep: boolean, load: Effect.Effect<unknown, unknown>) => {
    const stamped = Effect.map(load, (value) => {
      const loadedAt = clock.currentTimeMillisUnsafe()
      return { value, loadedAt, observedAt: new Date(loadedAt).toISOString() }
    })
    const shared = { fiber: fork(stamped), waiters: 0 }
    loading.set(key, shared)
    shared.fiber.addObserver((exit) => {
      // A load that was abandoned or invalidated meanwhile is not kept.
      if (loading.get(key) !== shared) return
      loading.delete(key)
      if (keep && exit._tag === "Success") store(key, exit.value)
    })
    return shared
  }

  /** One waiter's cancellation leaves the load running; the last one's ends it, and waits for its cleanup. */
  const get = <A, E>(key: string, ttlMs: number, load: Effect.Effect<A, E>): Effect.Effect<Observed<A>, E> =>
    Effect.uninterruptibleMask((restore) => {
      const observed = ({ value, observedAt }: Loaded, freshnessMs: number, cacheStatus: CacheStatus) => ({
        value: value as A,
        observedAt,
        freshnessMs,
        cacheStatus,
      })
      const hit = stored.get(key)
      const age = hit === undefined ? -1 : clock.currentTimeMillisUnsafe() - hit.loadedAt
      if (hit !== undefined && age >= 0 && age < ttlMs) {
        metrics.hits++
        return Effect.succeed(observed(hit, age, "hit"))
      }
      const keep = ttlMs > 0 && capacity > 0
      const running = loading.get(key)
      metrics[running ? "coalesced_waiters" : keep ? "misses" : "bypasses"]++
      const shared = running ?? start(key, keep, load)
      shared.waiters++
      return restore(Fiber.join(shared.fiber as Fiber.Fiber<Loaded, E>)).pipe(
        Effect.onInterrupt(() => {
          if (--shared.waiters > 0) return Effect.void
          if (loading.get(key) === shared) loading.delete(key)
          return Fiber.interrupt(shared.fiber)
        }),
        Effect.map((loaded) => observed(loaded, 0, keep ? "miss" : "bypass")),
      )
    })

  return {
    get,
    /** Cumulative counts. */
    metrics: metrics as Readonly<typeof metrics>,
    invalidate: Effect.sync(() => {
      metrics.invalidations += stored.size
      stored.clear()
      loading.clear()
    }),
  }
})
