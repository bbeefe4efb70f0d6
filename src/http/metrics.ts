// Prometheus metrics at /metrics, for a key with the scope `monitoring`.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Metric from "effect/Metric"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import { type Caller, may, operator } from "../toolkit/Caller.ts"
import { RateLimit } from "../access/RateLimit.ts"
import { Catalog } from "../runtime/Catalog.ts"
import { Telemetry } from "../runtime/Telemetry.ts"
import type { Sample } from "../toolkit/Toolset.ts"
import { Gate } from "./Gate.ts"
import { refusal, storeUnavailable } from "./refusal.ts"
import { Sessions } from "../mcp/Sessions.ts"

const noScope = refusal(403, "FORBIDDEN", "/metrics needs the scope monitoring.")
const everything = { caller: operator, options: { toolsets: "all" } }

/** In a registry of their own each time, so that a label which is gone leaves the page. */
const format = (samples: ReadonlyArray<Sample>) => {
  const registry = Context.make(Metric.MetricRegistry, new Map())
  for (const { name, description, value, labels = {} } of samples) {
    const make = name.endsWith("_total") ? Metric.counter : Metric.gauge
    ;(make as typeof Metric.gauge)(`mqdesk_${name}`, { description, attributes: labels }).updateUnsafe(
      value,
      registry,
    )
  }
  return PrometheusMetrics.formatUnsafe(registry)
}

export const layer = HttpRouter.use(
  Effect.fnUntraced(function* (router) {
    const catalog = yield* Catalog
    const telemetry = yield* Telemetry
    const sessions = yield* Sessions
    const rateLimit = yield* RateLimit

    const own = (): Array<Sample> => [
      {
        name: "sessions_active",
        description: "Sessions that made a request in the last five minutes.",
        value: sessions.activeCount(),
      },
      {
        name: "calls_in_flight",
        description: "Calls that are running or waiting.",
        value: rateLimit.inFlight(),
      },
      {
        name: "resident_memory_bytes",
        description: "The process's resident memory.",
        value: process.memoryUsage.rss(),
      },
    ]

    const scrape = Effect.fnUntraced(function* (_: unknown, caller: Caller) {
      if (!may(caller, "monitoring", "read")) return noScope
      const sampled = yield* Effect.forEach(catalog.view(everything).selected, ({ toolset, services }) =>
        Effect.provideContext(toolset.metrics ?? Effect.succeed([]), services),
      )
      const text = PrometheusMetrics.formatUnsafe(telemetry.registry) + format([...own(), ...sampled.flat()])
      return HttpServerResponse.text(text, { contentType: "text/plain; version=0.0.4; charset=utf-8" })
    })

    yield* router.add(
      "GET",
      "/metrics",
      Effect.catchTag((yield* Gate).admit(scrape), "StoreError", storeUnavailable),
    )
  }),
)
