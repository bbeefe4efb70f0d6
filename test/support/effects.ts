import { Effect, Layer } from "effect"
import { vi } from "vitest"

export const together = (effects) => Effect.all(effects, { concurrency: "unbounded" })

/** Runs an effect up to its first wait, and gives its fiber. */
export const begin = (effect) => Effect.forkChild(effect, { startImmediately: true })

/** Waits, in real time, until `check` no longer throws. */
export const eventually = (check) => Effect.promise(() => vi.waitFor(check, { timeout: 10_000, interval: 2 }))

/** Builds a layer in the current scope, sharing nothing with its other builds, as another process would. */
export const buildApart = (layer) => Layer.build(Layer.fresh(layer))
