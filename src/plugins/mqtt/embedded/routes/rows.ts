// What the rows of several routes share.
import * as Schema from "effect/Schema"

/** The embedded broker is a cluster of one. */
export const node = "mqdesk@local"

export const timestamp = (millis: number) => new Date(millis).toISOString()

export const Metrics = Schema.Record(Schema.String, Schema.Finite)
