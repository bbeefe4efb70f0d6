import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"

export type Refused = (address: string | undefined, reason: string) => void

const quietMs = 60_000

/** Gives a function that logs why a device was refused, once a minute at most for each `reason`. */
export const logRefusals = Effect.gen(function* () {
  const clock = yield* Clock.Clock
  const fork = yield* FiberSet.makeRuntime()
  const loggedAt = new Map<string, number>()
  return (address: string | undefined, reason: string) => {
    const now = clock.currentTimeMillisUnsafe()
    if (now - (loggedAt.get(reason) ?? -Infinity) < quietMs) return
    loggedAt.set(reason, now)
    fork(Effect.logWarning(`the embedded broker refused a client at ${address}: ${reason}`))
  }
})
