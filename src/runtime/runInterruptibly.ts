import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"

export type Running = Fiber.Fiber<unknown, unknown>

/**
 * Runs work in a fiber of its own, which others may interrupt. `register` is called only if the work
 * suspends, and returns the function that unregisters it. The caller's own interruption waits for its cleanup.
 */
export const runInterruptibly = <A, E, R, E2>(
  work: Effect.Effect<A, E, R>,
  register: (fiber: Running) => () => void,
  ifInterrupted: () => Effect.Effect<A, E2>,
): Effect.Effect<A, E | E2, R> =>
  Effect.contextWith((services) =>
    Effect.callback<A, E | E2, R>((resume) => {
      const fiber = Effect.runForkWith(services)(work)
      const finished = fiber.pollUnsafe()
      if (finished !== undefined) return resume(finished)
      const unregister = register(fiber)
      fiber.addObserver((exit) => {
        unregister()
        resume(Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause) ? ifInterrupted() : exit)
      })
      return Fiber.interrupt(fiber)
    }),
  )
