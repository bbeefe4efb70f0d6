import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "../config/Settings.ts"
import { makeTokenBuckets } from "./tokenBuckets.ts"

/** Gives 0 if the key had room, and otherwise the milliseconds until it has. */
type Take = (key: string) => number

/** Up to this many names keep their count at 0, which spares each call an insertion and a deletion. */
const maxIdleNames = 1000

/** What each key may use of this process. */
export class RateLimit extends Context.Service<
  RateLimit,
  {
    readonly takeCall: Take
    readonly takeSession: Take
    /** Counts a call in, unless `limit` calls are running under that name. Gives the way to count it out. */
    readonly enter: (name: string, limit: number) => (() => void) | undefined
    readonly inFlight: () => number
  }
>()("mqdesk/access/RateLimit") {
  static readonly layer = Layer.effect(
    RateLimit,
    Effect.gen(function* () {
      const { limits } = yield* Settings
      const clock = yield* Clock.Clock
      const running = new Map<string, number>()

      const leave = (name: string) => {
        const count = (running.get(name) ?? 0) - 1
        if (count === 0 && running.size > maxIdleNames) running.delete(name)
        else running.set(name, count)
      }

      return {
        takeCall: makeTokenBuckets(limits.calls_per_second, 1000, clock).take,
        takeSession: makeTokenBuckets(limits.sessions_per_minute, 60_000, clock).take,
        enter: (name, limit) => {
          const count = running.get(name) ?? 0
          if (count >= limit) return undefined
          running.set(name, count + 1)
          return () => leave(name)
        },
        inFlight: () => running.values().reduce((sum, count) => sum + count, 0),
      }
    }),
  )
}
