import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type { Authenticator } from "../access/Authenticator.ts"
import { Catalog } from "../catalog/Catalog.ts"
import { Settings } from "../config/Settings.ts"
import type { StartupError } from "../StartupError.ts"
import { Collector } from "./Collector.ts"
import type { MqttBroker } from "./MqttBroker.ts"
import type { MqttEndpoint } from "./MqttEndpoint.ts"
import { toolset } from "./tools.ts"

type BrokerLayer<R> = Layer.Layer<MqttBroker | MqttEndpoint, StartupError, Settings | R>

// Imported on demand, so that a process loads either aedes or mqtt.js and never both.
const embedded: BrokerLayer<Authenticator> = Layer.unwrap(
  Effect.promise(async () => (await import("./embedded/layer.ts")).layer),
)

const outside = (url: Redacted.Redacted): BrokerLayer<never> =>
  Layer.unwrap(Effect.promise(async () => (await import("./remote/layer.ts")).layer(url)))

const serving = <R>(broker: BrokerLayer<R>) =>
  Catalog.add(toolset).pipe(Layer.provide(Collector.layer), Layer.provideMerge(broker))

/** Serves the `publish` toolset on the outside broker, or else on the embedded one. */
export const layer = Layer.unwrap(
  Effect.map(Settings, ({ mqtt: { url } }) => serving(url === undefined ? embedded : outside(url))),
)

/** Serves it only if an outside broker is configured. */
export const outsideOnly = Layer.unwrap(
  Effect.map(Settings, ({ mqtt: { url } }): Layer.Layer<never, StartupError, Settings | Catalog> =>
    url === undefined ? Layer.empty : serving(outside(url)),
  ),
)
