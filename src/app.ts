// Composes the service's layers from its settings.
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import { AuditLog } from "./access/AuditLog.ts"
import { Authenticator } from "./access/Authenticator.ts"
import { FirstKey } from "./access/FirstKey.ts"
import { Keys } from "./access/Keys.ts"
import { RateLimit } from "./access/RateLimit.ts"
import * as brokers from "./brokers.ts"
import * as builtins from "./runtime/builtins.ts"
import { Catalog } from "./runtime/Catalog.ts"
import { Pipeline } from "./runtime/Pipeline.ts"
import { Shutdown } from "./toolkit/Shutdown.ts"
import { Telemetry } from "./runtime/Telemetry.ts"
import { loadedIf } from "./config/loadedIf.ts"
import { Settings } from "./config/Settings.ts"
import { Gate } from "./http/Gate.ts"
import { Listener } from "./http/Listener.ts"
import { logging } from "./runtime/logging.ts"
import * as mailbox from "./plugins/mailbox/layer.ts"
import { Dispatcher } from "./mcp/Dispatcher.ts"
import * as httpTransport from "./mcp/httpTransport.ts"
import { InFlight } from "./mcp/InFlight.ts"
import * as metrics from "./http/metrics.ts"
import { Sessions } from "./mcp/Sessions.ts"
import * as mqtt from "./plugins/mqtt/layer.ts"
import * as state from "./store/layer.ts"
import { Replicas } from "./store/Replicas.ts"

/** Outside toolsets, each added with `Catalog.add` and given the services that it needs. */
export type Extension<E = never> = Layer.Layer<never, E, Catalog | Settings>

const access = Layer.mergeAll(Authenticator.layer, FirstKey.layer, AuditLog.layer, RateLimit.layer).pipe(
  Layer.provideMerge(Keys.layer),
)

const oauth = loadedIf(
  (settings) => settings.oauth.issuer !== undefined,
  () => import("./http/resourceServer.ts"),
)

const tracingIfAsked = ({ telemetry }: Settings["Service"]) => {
  const url = telemetry.otlp_url
  return url === undefined
    ? Layer.empty
    : Layer.unwrap(Effect.promise(async () => (await import("./runtime/tracing.ts")).tracing(url, telemetry)))
}

const configured = (settings: Settings["Service"]) =>
  Layer.mergeAll(Layer.succeed(Settings, settings), logging(settings.log), tracingIfAsked(settings))

const dispatch = Dispatcher.layer.pipe(
  Layer.provideMerge(Layer.merge(Pipeline.layer, InFlight.layer)),
  Layer.provideMerge(Telemetry.layer),
)

/** The HTTP service. Layers close in the reverse of this order, so calls end before brokers and state do. */
export const layer = <E = never>(settings: Settings["Service"], extension: Extension<E> = Layer.empty) =>
  Listener.layer.pipe(
    Layer.provideMerge(Layer.merge(httpTransport.layer, metrics.layer)),
    Layer.provideMerge(
      Layer.mergeAll(
        Sessions.layer,
        builtins.layer,
        mqtt.layer,
        mailbox.layer,
        brokers.rocketmq,
        brokers.nats,
        extension,
      ),
    ),
    Layer.provideMerge(dispatch),
    Layer.provideMerge(Layer.provideMerge(Gate.layer, oauth)),
    Layer.provideMerge(Layer.mergeAll(Catalog.layer, Shutdown.layer, HttpRouter.layer)),
    Layer.provideMerge(access),
    Layer.provideMerge(state.forService),
    Layer.provideMerge(configured(settings)),
  )

/** What `mqdesk stdio` serves: the outside brokers alone, with no port and no state, so that many can run. */
export const stdioLayer = <E = never>(settings: Settings["Service"], extension: Extension<E> = Layer.empty) =>
  Layer.mergeAll(dispatch, builtins.layer, mqtt.outsideOnly, brokers.rocketmq, brokers.nats, extension).pipe(
    Layer.provideMerge(
      Layer.mergeAll(
        Catalog.layer,
        Shutdown.layer,
        AuditLog.layerStderr,
        Replicas.layerAlone,
        RateLimit.layer,
      ),
    ),
    Layer.provideMerge(configured(settings)),
  )
