import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "./Settings.ts"

/** A layer whose code is loaded only if the settings ask for it. */
export const loadedIf = <A, E, R>(
  wanted: (settings: Settings["Service"]) => boolean,
  load: () => Promise<{ readonly layer: Layer.Layer<A, E, R> }>,
) =>
  Layer.unwrap(
    Settings.use((settings) =>
      Effect.promise(async (): Promise<Layer.Layer<never, E, R>> =>
        wanted(settings) ? (await load()).layer : Layer.empty,
      ),
    ),
  )
