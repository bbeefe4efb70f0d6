#!/usr/bin/env node
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { run } from "./cli/run.ts"

NodeRuntime.runMain(run(), {
  // A signal is the normal way to stop a service.
  teardown: (exit, exitWith) =>
    exitWith(Exit.isFailure(exit) && !Cause.hasInterruptsOnly(exit.cause) ? 1 : 0),
})
