#!/usr/bin/env node
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"

const load = async () =>
  (await (process.argv[2] === "bridge" ? import("./cli/runBridge.ts") : import("./cli/run.ts"))).run()

NodeRuntime.runMain(Effect.flatten(Effect.promise(load)), {
  // A signal is the normal way to stop a service.
  teardown: (exit, exitWith) =>
    exitWith(Exit.isFailure(exit) && !Cause.hasInterruptsOnly(exit.cause) ? 1 : 0),
})
