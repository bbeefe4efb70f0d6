import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Jobs from "../toolkit/Jobs.ts"
import { type Running, runInterruptibly } from "./runInterruptibly.ts"

const tick = "50 millis"

/** One timer for every call's deadline. `Effect.timeout` would cost each call a timer and another fiber. */
export const makeDeadlines = Effect.gen(function* () {
  const clock = yield* Clock.Clock
  const anyWaiting = yield* Latch.make()
  // Calls with the same allowance are due in the order in which they came.
  const queues = new Map<number, Map<Running, number>>()
  const now = () => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

  const interruptOverdue = Effect.sync(() => {
    const time = now()
    for (const queue of queues.values()) {
      for (const [fiber, due] of queue) {
        if (due > time) break
        queue.delete(fiber)
        fiber.interruptUnsafe()
      }
    }
    if (queues.values().every((queue) => queue.size === 0)) anyWaiting.closeUnsafe()
  })
  yield* Jobs.start(
    "enforce deadlines",
    Effect.forever(Effect.andThen(anyWaiting.await, Effect.delay(interruptOverdue, tick))),
  )

  return <A, E, R, E2>(
    work: Effect.Effect<A, E, R>,
    allowanceMs: number,
    ifInterrupted: () => Effect.Effect<never, E2>,
    /** Lets another watcher interrupt the same fiber. */
    alsoRegister?: (fiber: Running) => () => void,
  ) =>
    runInterruptibly(
      work,
      (fiber) => {
        const queue = queues.get(allowanceMs) ?? new Map<Running, number>()
        queues.set(allowanceMs, queue.set(fiber, now() + allowanceMs))
        anyWaiting.openUnsafe()
        const unregister = alsoRegister?.(fiber)
        return () => {
          queue.delete(fiber)
          unregister?.()
        }
      },
      ifInterrupted,
    )
})
