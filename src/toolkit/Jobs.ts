// Background work that belongs to a Scope, and that a failure or a defect doesn't end for good.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"

const firstPauseMs = 100
const maxPauseMs = 10_000

const logFailure = (name: string, cause: Cause.Cause<unknown>) =>
  (Cause.hasDies(cause) ? Effect.logError : Effect.logWarning)(
    `the job "${name}" failed, and will run again`,
    cause,
  )

const untilSuccess = Effect.fnUntraced(function* <R>(name: string, job: Effect.Effect<unknown, unknown, R>) {
  let pauseMs = firstPauseMs
  while (true) {
    const startedAt = yield* Clock.currentTimeMillis
    const exit = yield* Effect.exit(job)
    if (Exit.isSuccess(exit)) return
    yield* logFailure(name, exit.cause)
    // A job that ran well for a while is not in a crash loop.
    if ((yield* Clock.currentTimeMillis) - startedAt > maxPauseMs) pauseMs = firstPauseMs
    yield* Effect.sleep(pauseMs)
    pauseMs = Math.min(pauseMs * 2, maxPauseMs)
  }
})

/** Runs a job, such as an endless loop, until it succeeds. After a failure it starts again, at growing pauses. */
export const start = <R>(
  name: string,
  job: Effect.Effect<unknown, unknown, R>,
): Effect.Effect<void, never, R | Scope.Scope> => Effect.asVoid(Effect.forkScoped(untilSuccess(name, job)))

/** Runs a task now, and again `interval` after each run ends. A failed run is logged, and delays no other. */
export const repeat = <R>(
  name: string,
  interval: Duration.Input,
  task: Effect.Effect<unknown, unknown, R>,
): Effect.Effect<void, never, R | Scope.Scope> =>
  task.pipe(
    Effect.catchCause((cause) => logFailure(name, cause)),
    Effect.repeat(Schedule.spaced(interval)),
    Effect.forkScoped,
    Effect.asVoid,
  )
