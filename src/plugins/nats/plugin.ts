import * as Check from "../../toolkit/Check.ts"
import * as Plugin from "../../toolkit/Plugin.ts"
import { namespace } from "./namespace.ts"
import { natsSettings } from "./settings.ts"

export const nats = Plugin.make({
  name: "nats",
  settings: [natsSettings],
  flags: [{ name: "nats", setting: "nats.url", metavar: "URL", description: "A NATS system to operate" }],
  namespace,
  isEnabled: (settings) => natsSettings.from(settings).url !== undefined,
  referenceSettings: { nats: { url: "nats://127.0.0.1:1" } },
  checks: [Check.lazy(async () => (await import("./doctor.ts")).checkNats)],
  layer: Plugin.lazy(async () => (await import("./layer.ts")).layer),
})
