import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Authenticator } from "../access/Authenticator.ts"
import { Catalog } from "../catalog/Catalog.ts"
import { Settings } from "../config/Settings.ts"
import type { StartupError } from "../StartupError.ts"
import { Collector } from "./Collector.ts"
import type { MqttBroker } from "./MqttBroker.ts"
import type { MqttEndpoint } from "./MqttEndpoint.ts"
import { toolset } from "./tools.ts"

type BrokerLayer = Layer.Layer<MqttBroker | MqttEndpoint, StartupError, Settings | Authenticator>

// Imported on demand, so that a process loads either aedes or mqtt.js and never both.
const broker = Layer.unwrap(
  Settings.use(({ mqtt: { url } }) =>
    Effect.promise(async (): Promise<BrokerLayer> =>
      url === undefined
        ? (await import("./embedded/layer.ts")).layer
        : (await import("./remote/layer.ts")).layer(url),
    ),
  ),
)

/** Serves the `publish` toolset on the configured broker. */
export const layer = Catalog.add(toolset).pipe(Layer.provide(Collector.layer), Layer.provideMerge(broker))
