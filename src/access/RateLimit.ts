import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RateLimiter from "effect/persistence/RateLimiter"
import { Settings } from "../config/Settings.ts"
import type { Caller } from "./Caller.ts"

/** A token bucket for each key. */
export class RateLimit extends Context.Service<
  RateLimit,
  {
    /** Gives 0 if the call may run, and otherwise the milliseconds until one may. */
    readonly take: (caller: Pick<Caller, "name">) => Effect.Effect<number>
  }
>()("mqdesk/access/RateLimit") {
  static readonly layer = Layer.effect(
    RateLimit,
    Effect.gen(function* () {
      const limit = (yield* Settings).limits.calls_per_second
      const store = yield* RateLimiter.RateLimiterStore
      const refillMs = 1000 / limit
      const refillRate = Duration.millis(refillMs)
      return {
        take: ({ name }) =>
          store.tokenBucket({ key: name, tokens: 1, limit, refillRate, allowOverflow: false }).pipe(
            Effect.map(([left, elapsedMs]) => (left >= 0 ? 0 : Math.max(1, Math.ceil(refillMs - elapsedMs)))),
            Effect.orDie,
          ),
      }
    }),
  ).pipe(Layer.provide(RateLimiter.layerStoreMemory))
}
