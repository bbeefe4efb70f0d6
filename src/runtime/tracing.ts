import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as Layer from "effect/Layer"
import * as OtlpSerialization from "effect/observability/OtlpSerialization"
import * as OtlpTracer from "effect/observability/OtlpTracer"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import type { Settings } from "../config/Settings.ts"
import { version } from "../lib/version.ts"

/** Exports spans as OTLP over HTTP. */
export const tracing = (url: string, { otlp_headers }: Settings["Service"]["telemetry"]) =>
  OtlpTracer.layer({
    url: `${url.replace(/(\/v1\/traces)?\/?$/, "")}/v1/traces`,
    headers: Record.map(otlp_headers, Redacted.value),
    resource: { serviceName: "mqdesk", serviceVersion: version },
    exportInterval: "1 second",
  }).pipe(Layer.provide(Layer.merge(OtlpSerialization.layerJson, FetchHttpClient.layer)))
