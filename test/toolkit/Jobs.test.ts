import { expect, it } from "@effect/vitest"
import { Clock, Effect, Logger } from "effect"
import { TestClock } from "effect/testing"
import * as Jobs from "../../src/toolkit/Jobs.ts"

/** A task that notes when it runs, and gives each outcome in turn and then success. */
const scripted = (...outcomes) => {
  const times = []
  const task = Effect.flatMap(Clock.currentTimeMillis, (now) => outcomes[times.push(now) - 1] ?? Effect.void)
  return { times, task }
}
const unlogged = Effect.provide(Logger.layer([]))

it.effect("starts a job again after a defect, a failure or a stray interruption, until it succeeds", () =>
  Effect.gen(function* () {
    const { times, task } = scripted(Effect.die("bug"), Effect.fail("outage"), Effect.interrupt)
    yield* Jobs.start("test", task)
    yield* TestClock.adjust("1 hour")
    expect(times).toEqual([0, 100, 300, 700])
  }).pipe(unlogged),
)

it.effect("repeats a task whatever its outcome, until its Scope closes", () =>
  Effect.gen(function* () {
    const { times, task } = scripted(Effect.die("bug"), Effect.fail("outage"))
    yield* Effect.scoped(Effect.andThen(Jobs.repeat("test", "1 second", task), TestClock.adjust("3 seconds")))
    yield* TestClock.adjust("1 hour")
    expect(times).toEqual([0, 1000, 2000, 3000])
  }).pipe(unlogged),
)

it.effect("ends a running job with its Scope, and doesn't start it again", () =>
  Effect.gen(function* () {
    const { times, task } = scripted(Effect.never)
    yield* Effect.scoped(Effect.andThen(Jobs.start("test", task), TestClock.adjust("1 second")))
    yield* TestClock.adjust("1 hour")
    expect(times).toEqual([0])
  }),
)
