import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "../config/Settings.ts"
import * as state from "../state.ts"
import { configFlag, loadSettings, stateFlags } from "./settingsFlags.ts"

export const stateInput = { config: configFlag, settings: stateFlags }

/** Runs a command on the service's state, whether or not the service is running. */
export const withState = <A, E, R>(
  input: Parameters<typeof loadSettings>[0],
  command: Effect.Effect<A, E, R>,
) =>
  Effect.provide(command, Layer.provideMerge(state.forCommand, Layer.effect(Settings, loadSettings(input))))
