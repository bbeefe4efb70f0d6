import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type { Authenticator } from "../../access/Authenticator.ts"
import { Catalog } from "../../runtime/Catalog.ts"
import { Settings } from "../../config/Settings.ts"
import type { StartupError } from "../../lib/StartupError.ts"
import type { Buckets } from "../../store/Buckets.ts"
import type { StoreError } from "../../store/StoreError.ts"
import { Collector } from "./Collector.ts"
import { auditRoute } from "../../runtime/auditRoute.ts"
import * as http from "../../http/restApi.ts"
import { Management } from "../../toolkit/rest/RestApi.ts"
import { publishRoutes } from "./rest/publishRoutes.ts"
import type { MqttBroker } from "./MqttBroker.ts"
import { MqttEndpoint } from "./MqttEndpoint.ts"
import { toolset } from "./tools.ts"

type Part<A, R = never> = Layer.Layer<A, StartupError | StoreError, Settings | Catalog | Management | R>

// Imported on demand, so that a process loads only the broker or client that it uses.
const loaded = <A, R>(load: () => Promise<Part<A, R>>): Part<A, R> => Layer.unwrap(Effect.promise(load))

const messaging = <R>(broker: Part<MqttBroker | MqttEndpoint, R>) =>
  Layer.merge(Layer.provide(Catalog.add(toolset), Collector.layer), Management.serving(publishRoutes)).pipe(
    Layer.provideMerge(broker),
  )

const embedded = messaging(
  loaded<MqttBroker | MqttEndpoint, Authenticator | Buckets>(
    async () => (await import("./embedded/layer.ts")).layer,
  ),
)

const none = Layer.succeed(MqttEndpoint, { url: undefined, embedded: false })

/** A broker's own API replaces what can be learned over MQTT alone, but never a route that mqdesk serves itself. */
const outside = (url: Redacted.Redacted | undefined, hasApi: boolean): Part<MqttEndpoint> => {
  const api = loaded(async () => (await import("./emqx/layer.ts")).layer)
  if (url === undefined) return Layer.merge(api, none)
  const remote = messaging(
    loaded<MqttBroker | MqttEndpoint, never>(async () =>
      (await import("./client/layer.ts")).layer(url, !hasApi),
    ),
  )
  return hasApi ? Layer.provideMerge(api, remote) : remote
}

const choosing = <R>(ifNoneConfigured: Part<MqttEndpoint, R>) =>
  Layer.unwrap(
    Effect.map(Settings, ({ mqtt: { url }, mqtt_api, store }): Part<MqttEndpoint, R> => {
      if (url !== undefined || mqtt_api.url !== undefined) return outside(url, mqtt_api.url !== undefined)
      // Each replica would have a broker of its own, and see different messages.
      return store.url === undefined ? ifNoneConfigured : none
    }),
  )

/** Serves the outside broker, or else the embedded one, as tools and at `/api/v5`. */
export const layer = Layer.merge(choosing(embedded), http.layer).pipe(
  Layer.provide(Management.serving([auditRoute])),
  Layer.provideMerge(Management.layer),
)

/** Serves tools only, and only if an outside broker is configured. */
export const outsideOnly = Layer.provide(choosing(none), Management.layer)
