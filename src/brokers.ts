// The configured brokers' toolsets. One that isn't configured lists nothing, and its code is never loaded.
import { loadedIf } from "./config/loadedIf.ts"

export const rocketmq = loadedIf(
  (settings) => Object.keys(settings.rocketmq.clusters).length > 0,
  () => import("./plugins/rocketmq/layer.ts"),
)

export const nats = loadedIf(
  (settings) => settings.nats.url !== undefined,
  () => import("./plugins/nats/layer.ts"),
)
