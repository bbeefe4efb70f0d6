// A token bucket for each name. Unlike Effect's, they are bounded, synchronous, and can be asked without taking.
import type * as Clock from "effect/Clock"
import { BoundedMap } from "../lib/BoundedMap.ts"

const maxNames = 100_000

/** Each bucket holds `capacity` tokens, and refills completely in `windowMs`. */
export const makeTokenBuckets = (capacity: number, windowMs: number, clock: Clock.Clock) => {
  const refillMs = windowMs / capacity
  const buckets = new BoundedMap<string, { fullAt: number }>(maxNames)
  const nowMs = () => Number(clock.monotonicTimeNanosUnsafe()) / 1e6
  const waitAt = (fullAt: number, now: number) => Math.max(0, Math.round(fullAt - now - windowMs + refillMs))

  return {
    /** How long until the bucket has a token; 0 if it has one now. */
    waitMs: (name: string): number => waitAt(buckets.get(name)?.fullAt ?? -Infinity, nowMs()),
    /** Takes a token and gives 0, or else gives how long until there is one. */
    take: (name: string): number => {
      const bucket = buckets.getOrSet(name, () => ({ fullAt: -Infinity }))
      const now = nowMs()
      const waitMs = waitAt(bucket.fullAt, now)
      if (waitMs === 0) bucket.fullAt = Math.max(bucket.fullAt, now) + refillMs
      return waitMs
    },
  }
}
