import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { LinkedList } from "../lib/LinkedList.ts"
import * as Jobs from "../toolkit/Jobs.ts"
import { type Running, runInterruptibly } from "./runInterruptibly.ts"

const tick = "50 millis"

interface Waiting {
  readonly fiber: Running
  readonly due: number
}

/** One timer for every call's deadline. `Effect.timeout` would cost each call a timer and another fiber. */
export const makeDeadlines = Effect.gen(function* () {
  const clock = yield* Clock.Clock
  const anyWaiting = yield* Latch.make()
  // Calls with the same allowance are due in the order in which they came.
  const queues = new Map<number, LinkedList<Waiting>>()
  const now = () => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

  const interruptOverdue = Effect.sync(() => {
    const time = now()
    for (const queue of queues.values()) {
      for (let link = queue.first; link !== undefined && link.value.due <= time; link = queue.first) {
        queue.remove(link)
        link.value.fiber.interruptUnsafe()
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
        const queue = queues.get(allowanceMs) ?? new LinkedList()
        queues.set(allowanceMs, queue)
        const link = queue.append({ fiber, due: now() + allowanceMs })
        anyWaiting.openUnsafe()
        const unregister = alsoRegister?.(fiber)
        return () => {
          queue.remove(link)
          unregister?.()
        }
      },
      ifInterrupted,
    )
})
