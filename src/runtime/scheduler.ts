import * as Layer from "effect/Layer"
import { MixedScheduler, Scheduler } from "effect/Scheduler"

/** Fibers that yield in one turn of the event loop resume together. By default each one has a queue and a timer of its own. */
export const layer = Layer.sync(Scheduler, (): Scheduler => {
  const scheduler = new MixedScheduler()
  const dispatcher = scheduler.makeDispatcher()
  return {
    executionMode: scheduler.executionMode,
    shouldYield: scheduler.shouldYield,
    makeDispatcher: () => dispatcher,
  }
})
