import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Cause from "effect/Cause"
import type * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"

/** Runs a program as the whole process: SIGINT and SIGTERM stop it, and its outcome is the exit code. */
export const runProcess = (program: Effect.Effect<void>): void =>
  NodeRuntime.runMain(program, {
    // A signal is the normal way to stop a service.
    teardown: (exit, exitWith) =>
      exitWith(Exit.isFailure(exit) && !Cause.hasInterruptsOnly(exit.cause) ? 1 : 0),
  })
