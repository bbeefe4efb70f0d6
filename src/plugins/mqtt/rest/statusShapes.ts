// EMQX's shapes for status, metrics and stats, which every kind of broker answers in.
import * as Schema from "effect/Schema"
import * as Field from "../../../lib/schema/Field.ts"

export const statusQuery = {
  format: Field.withDefault(Schema.Literals(["text", "json"]), "text", "The response format."),
}

export const StatusAnswer = Schema.Union([
  Schema.Struct({
    node_name: Schema.String,
    rel_vsn: Schema.optionalKey(Schema.String),
    broker_status: Schema.String,
    app_status: Schema.String,
  }),
  Schema.String,
])

export const metricsQuery = {
  aggregate: Field.withDefault(Schema.Boolean, false, "One object, not one per node."),
}

/** Flat dotted keys, and `node` unless aggregated. */
const Metrics = Schema.Record(Schema.String, Schema.Union([Schema.Finite, Schema.String]))

export const MetricsAnswer = Schema.Union([Schema.Array(Metrics), Metrics])
