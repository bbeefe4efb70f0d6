// Stops the calls of a key or token that no longer holds.
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Latch from "effect/Latch"
import { LinkedList } from "../../lib/LinkedList.ts"
import { confirmed, type Standing } from "../../toolkit/Caller.ts"
import * as Jobs from "../../toolkit/Jobs.ts"
import type { ToolError } from "../../toolkit/ToolError.ts"

/** Added to the time for which a standing is trusted, this stays under a second. */
const tick = "200 millis"

type Stop = (reason: ToolError) => void

/** Gives the function that watches a waiting call. All calls of one key share a check, and an idle service makes none. */
export const makeWatch = Effect.gen(function* () {
  const anyWaiting = yield* Latch.make()
  const waiting = new Map<Standing, LinkedList<Stop>>()
  // Side by side, so that a slow issuer doesn't hold up the keys.
  const checks = yield* FiberMap.make<Standing>()

  const check = (standing: Standing) =>
    Effect.catch(confirmed(standing), (reason) =>
      Effect.sync(() =>
        waiting
          .get(standing)
          ?.values()
          .forEach((stop) => stop(reason)),
      ),
    )

  const checkAll = Effect.suspend(() => {
    for (const [standing, calls] of waiting) if (calls.size === 0) waiting.delete(standing)
    if (waiting.size === 0) anyWaiting.closeUnsafe()
    return Effect.forEach(
      [...waiting.keys()].filter((standing) => !standing.isTrusted()),
      (standing) => FiberMap.run(checks, standing, check(standing), { onlyIfMissing: true }),
      { discard: true },
    )
  })
  yield* Jobs.start(
    "stop revoked calls",
    Effect.forever(Effect.andThen(anyWaiting.await, Effect.delay(checkAll, tick))),
  )

  return (standing: Standing, stop: Stop): (() => void) => {
    const calls = waiting.get(standing) ?? new LinkedList()
    waiting.set(standing, calls)
    const link = calls.append(stop)
    anyWaiting.openUnsafe()
    return () => calls.remove(link)
  }
})
