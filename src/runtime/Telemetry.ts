// Metrics, a span and a log line for each call. None of them holds an argument or an error's text.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Headers from "effect/http/Headers"
import * as HttpTraceContext from "effect/http/HttpTraceContext"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import type * as Tracer from "effect/Tracer"
import { Settings } from "../config/Settings.ts"
import type { Request } from "../toolkit/Call.ts"

const boundaries = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60]

const instrumentsFor = (tool: string) => ({
  duration: Metric.histogram("mqdesk_call_duration_seconds", {
    description: "How long tool calls take.",
    boundaries,
    attributes: { tool },
  }),
  calls: new Map<string, Metric.Counter<number>>(),
})

export interface Observation {
  readonly span: Tracer.Span | undefined
  /** `result` is `ok` or one of the error codes, so that the label set stays bounded. */
  readonly end: (result: string) => Effect.Effect<void> | undefined
}

export class Telemetry extends Context.Service<
  Telemetry,
  {
    /** `tool` is a name from the catalog, never one that a caller made up. */
    readonly begin: (request: Request, tool: string) => Observation
    /** Holds the registry of the call metrics. */
    readonly registry: Context.Context<never>
  }
>()("mqdesk/runtime/Telemetry") {
  static readonly layer = Layer.effect(
    Telemetry,
    Effect.gen(function* () {
      const { telemetry, log } = yield* Settings
      const clock = yield* Clock.Clock
      const tracer = telemetry.otlp_url === undefined ? undefined : yield* Effect.tracer
      const registry = Context.make(Metric.MetricRegistry, new Map())
      const byTool = new Map<string, ReturnType<typeof instrumentsFor>>()

      const count = (tool: string, result: string, seconds: number) => {
        const instruments = byTool.get(tool) ?? instrumentsFor(tool)
        const calls =
          instruments.calls.get(result) ??
          Metric.counter("mqdesk_calls_total", {
            description: "Tool calls, by result.",
            attributes: { tool, result },
          })
        byTool.set(tool, instruments)
        instruments.calls.set(result, calls)
        calls.updateUnsafe(1, registry)
        instruments.duration.updateUnsafe(seconds, registry)
      }

      const startSpan = ({ traceparent, from }: Request, tool: string) => {
        if (tracer === undefined) return undefined
        const parent =
          traceparent === undefined ? Option.none() : HttpTraceContext.w3c(Headers.fromInput({ traceparent }))
        const sampled = Option.match(parent, { onNone: () => true, onSome: (span) => span.sampled })
        const startTime = clock.currentTimeNanosUnsafe()
        return tracer.span({
          name: from === undefined || from === "rest_api" ? `tools/call ${tool}` : tool,
          parent,
          annotations: Context.empty(),
          links: [],
          startTime,
          kind: "server",
          root: Option.isNone(parent),
          sampled,
        })
      }

      const begin = (request: Request, tool: string): Observation => {
        const startedAt = performance.now()
        const span = startSpan(request, tool)
        const end = (result: string) => {
          const milliseconds = performance.now() - startedAt
          count(tool, result, milliseconds / 1000)
          span?.attribute("gen_ai.tool.name", tool)
          span?.attribute("jsonrpc.request.id", request.id.slice(0, 128))
          span?.attribute("enduser.id", request.client.caller.name)
          span?.end(clock.currentTimeNanosUnsafe(), result === "ok" ? Exit.void : Exit.fail(result))
          if (log.level !== "debug") return undefined
          return Effect.annotateLogs(Effect.logDebug("call"), {
            ...logFields(request),
            tool,
            result,
            duration_ms: Math.round(milliseconds),
            ...(span && { trace_id: span.traceId }),
          })
        }
        return { span, end }
      }

      return { begin, registry }
    }),
  )
}

/** What ties a log line to its request. */
export const logFields = (request: Request) => ({
  request_id: request.id.slice(0, 128),
  key: request.client.caller.name,
})
