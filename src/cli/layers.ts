// Composes the core's layers and the plugins' into what `serve` and `stdio` run.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import * as stderrAudit from "../access/audit/stderr.ts"
import * as storedAudit from "../access/audit/stored.ts"
import { Authenticator } from "../access/Authenticator.ts"
import { FirstKey } from "../access/FirstKey.ts"
import { KeyDirectory } from "../access/KeyDirectory.ts"
import { KeyRing } from "../access/KeyRing.ts"
import { Keys } from "../access/Keys.ts"
import { RateLimit } from "../access/RateLimit.ts"
import { Scopes } from "../access/Scopes.ts"
import { Settings } from "../config/Settings.ts"
import * as gate from "../http/gate.ts"
import { Listener } from "../http/Listener.ts"
import * as metrics from "../http/metrics.ts"
import * as restApi from "../http/restApi.ts"
import { StartupError } from "../lib/StartupError.ts"
import { Dispatcher } from "../mcp/Dispatcher.ts"
import * as httpTransport from "../mcp/httpTransport.ts"
import { InFlight } from "../mcp/InFlight.ts"
import { Sessions } from "../mcp/Sessions.ts"
import * as absentTools from "../runtime/absentTools.ts"
import { auditRoute } from "../runtime/auditRoute.ts"
import * as builtins from "../runtime/builtins.ts"
import * as lagSources from "../runtime/lagSources.ts"
import { logging } from "../runtime/logging.ts"
import * as pipeline from "../runtime/pipeline/layer.ts"
import * as scheduler from "../runtime/scheduler.ts"
import { Telemetry } from "../runtime/Telemetry.ts"
import { UnreadReplies } from "../runtime/UnreadReplies.ts"
import * as views from "../runtime/Views.ts"
import { AuditStore } from "../store/AuditStore.ts"
import * as store from "../store/layer.ts"
import { Replicas } from "../store/Replicas.ts"
import { Banner } from "../toolkit/Banner.ts"
import { lazy, type Plugin, type ServeServices } from "../toolkit/Plugin.ts"
import { RestApi } from "../toolkit/rest/RestApi.ts"
import { Shutdown } from "../toolkit/Shutdown.ts"
import { bucketsOf } from "./buckets.ts"
import type { Plugins } from "./plugins.ts"

const retention = Layer.effectDiscard(AuditStore.use((audit) => audit.applyRetention))

const access = Layer.mergeAll(
  Authenticator.layer,
  KeyDirectory.layer,
  FirstKey.layer,
  RateLimit.layer,
  retention,
).pipe(
  Layer.provideMerge(KeyRing.layer),
  Layer.provideMerge(Keys.layer),
  Layer.provideMerge(storedAudit.layer),
)

const oauthIfAsked = ({ oauth: { issuer, resource } }: Settings["Service"]) =>
  issuer === undefined || resource === undefined
    ? Layer.empty
    : lazy(async () => (await import("../http/resourceServer.ts")).layer(issuer, resource))

const tracingIfAsked = ({ telemetry }: Settings["Service"]) => {
  const url = telemetry.otlp_url
  // Without a collector, the plugins' spans would be made for nobody.
  return url === undefined
    ? Layer.succeed(References.TracerEnabled, false)
    : lazy(async () => (await import("../runtime/tracing.ts")).tracing(url, telemetry))
}

const configured = (settings: Settings["Service"], plugins: Plugins, { isStdio = false } = {}) =>
  Layer.mergeAll(
    absentTools.layer(plugins, { settings, isStdio }),
    Layer.succeed(Settings, settings),
    Scopes.layer(plugins),
    logging(settings.log),
    scheduler.layer,
    tracingIfAsked(settings),
  )

const runtime = Layer.mergeAll(Dispatcher.layer, builtins.layer, RestApi.layer, lagSources.layer).pipe(
  Layer.provideMerge(Layer.merge(pipeline.layer, InFlight.layer)),
  Layer.provideMerge(Layer.mergeAll(views.layer, Telemetry.layer, Shutdown.layer, UnreadReplies.layer)),
)

/** A failure that says nothing of itself is hard to trace to its plugin. */
const blame = (plugin: Plugin) => (cause: Cause.Cause<unknown>) => {
  const error = Cause.squash(cause)
  const isExplained =
    error instanceof StartupError ||
    (!Cause.hasDies(cause) && Predicate.hasProperty(error, "message") && error.message)
  return isExplained || Cause.hasInterruptsOnly(cause)
    ? Effect.void
    : Effect.logError(`the plugin ${plugin.name} failed to start`)
}

/** Builds a plugin's Layer, and then serves its routes. */
const started = <R>(plugin: Plugin, layer: Layer.Layer<never, unknown, R> = Layer.empty) =>
  Layer.tapCause(Layer.provideMerge(RestApi.add(plugin.routes), layer), blame(plugin))

const underServe = (plugin: Plugin) =>
  Layer.provide(started<ServeServices>(plugin, plugin.serveLayer ?? plugin.layer), bucketsOf(plugin))

/** A plugin with only a `serveLayer` is absent, routes and all. */
const underStdio = (plugin: Plugin) =>
  plugin.serveLayer && !plugin.layer ? [] : started(plugin, plugin.layer)

/** The HTTP service. Layers close in the reverse of this order, so calls end before brokers and state do. */
export const serveLayer = (settings: Settings["Service"], plugins: Plugins) => {
  const enabled = plugins.filter((plugin) => plugin.isEnabled(settings))
  return Listener.layer.pipe(
    Layer.provideMerge(Layer.mergeAll(httpTransport.layer, restApi.layer, metrics.layer)),
    Layer.provideMerge(Layer.mergeAll(Layer.empty, ...enabled.map(underServe))),
    Layer.provideMerge(Layer.mergeAll(Sessions.layer, Banner.layer, RestApi.add([auditRoute]))),
    // Every route that is added above this line is behind the gate.
    Layer.provideMerge(gate.layer),
    Layer.provideMerge(oauthIfAsked(settings)),
    Layer.provideMerge(Layer.merge(runtime, HttpRouter.layer)),
    Layer.provideMerge(access),
    Layer.provideMerge(store.forService(enabled)),
    Layer.provideMerge(configured(settings, plugins)),
  )
}

/** What `mqdesk stdio` serves: the outside brokers alone, with no port and no state, so that many can run. */
export const stdioLayer = (settings: Settings["Service"], plugins: Plugins) => {
  const enabled = plugins.filter((plugin) => plugin.isEnabled(settings))
  return Layer.mergeAll(Layer.empty, ...enabled.flatMap(underStdio)).pipe(
    Layer.provideMerge(runtime),
    Layer.provideMerge(Layer.mergeAll(stderrAudit.layer, Replicas.layerAlone, RateLimit.layer)),
    Layer.provideMerge(configured(settings, plugins, { isStdio: true })),
  )
}
