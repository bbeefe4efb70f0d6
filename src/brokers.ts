// The configured brokers' toolsets. One that isn't configured lists nothing, and its code is never loaded.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "./config/Settings.ts"

const loadedIf = <A, E, R>(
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

export const rocketmq = loadedIf(
  (settings) => Object.keys(settings.rocketmq.clusters).length > 0,
  () => import("./rocketmq/layer.ts"),
)
