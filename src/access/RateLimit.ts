import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as RateLimiter from "effect/persistence/RateLimiter"
import { Settings } from "../config/Settings.ts"
import type { Caller } from "../toolkit/Caller.ts"

/** Gives 0 if there was room, and otherwise the milliseconds until there is. */
type Take<Who> = (who: Who) => Effect.Effect<number>

/** What each key may use of this process. */
export class RateLimit extends Context.Service<
  RateLimit,
  {
    readonly take: Take<Pick<Caller, "name">>
    readonly takeSession: Take<Pick<Caller, "name">>
    /** Counts a call in, unless `limit` calls are running under that name. Gives the way to count it out. */
    readonly enter: (name: string, limit: number) => (() => void) | undefined
    readonly inFlight: () => number
  }
>()("mqdesk/access/RateLimit") {
  static readonly layer = Layer.effect(
    RateLimit,
    Effect.gen(function* () {
      const { limits } = yield* Settings
      const store = yield* RateLimiter.RateLimiterStore
      const running = new Map<string, number>()

      const bucket = (kind: string, limit: number, windowMs: number): Take<string> => {
        const refillMs = windowMs / limit
        const refillRate = Duration.millis(refillMs)
        return (who) =>
          store.tokenBucket({ key: kind + who, tokens: 1, limit, refillRate, allowOverflow: false }).pipe(
            Effect.map(([left, elapsedMs]) => (left >= 0 ? 0 : Math.max(1, Math.ceil(refillMs - elapsedMs)))),
            Effect.orDie,
          )
      }
      const calls = bucket("call ", limits.calls_per_second, 1000)
      const sessions = bucket("session ", limits.sessions_per_minute, 60_000)

      const adjust = (name: string, by: number) => {
        const count = (running.get(name) ?? 0) + by
        if (count === 0) running.delete(name)
        else running.set(name, count)
      }

      return {
        take: ({ name }) => calls(name),
        takeSession: ({ name }) => sessions(name),
        enter: (name, limit) => {
          if ((running.get(name) ?? 0) >= limit) return undefined
          adjust(name, 1)
          return () => adjust(name, -1)
        },
        inFlight: () => running.values().reduce((sum, count) => sum + count, 0),
      }
    }),
  ).pipe(Layer.provide(RateLimiter.layerStoreMemory))
}
