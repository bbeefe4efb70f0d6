// EMQX's shapes for status, metrics and stats, which every kind of broker answers in.
import * as Schema from "effect/Schema"
import * as Field from "../../../lib/schema/Field.ts"

export const statusQuery = {
  format: Field.withDefault(Schema.Literals(["text", "json"]), "text", "The answer's form."),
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

export const figuresQuery = {
  aggregate: Field.withDefault(Schema.Boolean, false, "One object, not one for each node."),
}

/** Flat dotted keys, and `node` unless aggregated. */
const Figures = Schema.Record(Schema.String, Schema.Union([Schema.Finite, Schema.String]))

export const FiguresAnswer = Schema.Union([Schema.Array(Figures), Figures])
