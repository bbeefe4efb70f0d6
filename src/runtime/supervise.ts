import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"

export type Running = Fiber.Fiber<unknown, unknown>

/**
 * Runs work in a fiber of its own, which others may interrupt. `enlist` hears of it only if it has to
 * wait, and gives the way to take it off the list. The caller's own interruption waits for its cleanup.
 */
export const supervised = <A, E, R, E2>(
  work: Effect.Effect<A, E, R>,
  enlist: (fiber: Running) => () => void,
  ifInterrupted: () => Effect.Effect<A, E2>,
): Effect.Effect<A, E | E2, R> =>
  Effect.contextWith((services) =>
    Effect.callback<A, E | E2, R>((resume) => {
      const fiber = Effect.runForkWith(services)(work)
      const finished = fiber.pollUnsafe()
      if (finished !== undefined) return resume(finished)
      const discharge = enlist(fiber)
      fiber.addObserver((exit) => {
        discharge()
        resume(Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause) ? ifInterrupted() : exit)
      })
      return Fiber.interrupt(fiber)
    }),
  )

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
  yield* Effect.forkScoped(
    Effect.forever(Effect.andThen(anyWaiting.await, Effect.delay(interruptOverdue, tick))),
  )

  return <A, E, R, E2>(
    work: Effect.Effect<A, E, R>,
    allowanceMs: number,
    ifLate: () => Effect.Effect<never, E2>,
  ) =>
    supervised(
      work,
      (fiber) => {
        const queue = queues.get(allowanceMs) ?? new Map<Running, number>()
        queues.set(allowanceMs, queue.set(fiber, now() + allowanceMs))
        anyWaiting.openUnsafe()
        return () => queue.delete(fiber)
      },
      ifLate,
    )
})
