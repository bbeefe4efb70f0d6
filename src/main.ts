#!/usr/bin/env node
import * as Effect from "effect/Effect"
import { runProcess } from "./cli/runProcess.ts"

const load = async () =>
  (await (process.argv[2] === "bridge" ? import("./cli/runBridge.ts") : import("./cli/run.ts"))).run()

runProcess(Effect.flatten(Effect.promise(load)))
