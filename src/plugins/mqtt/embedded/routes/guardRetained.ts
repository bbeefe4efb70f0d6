import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { quote } from "../../../../lib/schema/nearest.ts"
import { mostShownBytes, oneRetained } from "../../rest/guardShapes.ts"
import { Paged, pageOf, pageQuery } from "../../../../toolkit/rest/pages.ts"
import { apiError, route } from "../../rest/route.ts"
import { filterProblem } from "../../topics.ts"
import { type Kept, payloadSize, Retained } from "../Retained.ts"

const Row = Schema.Struct({
  msgid: Schema.String,
  topic: Schema.String,
  qos: Schema.Int,
  publish_at: Schema.String,
  from_clientid: Schema.String,
  from_username: Schema.String,
  payload_bytes: Schema.Int,
})

const toRow = (kept: Kept): typeof Row.Type => ({
  msgid: kept.id,
  topic: kept.topic,
  qos: kept.qos,
  publish_at: new Date(kept.at).toISOString(),
  from_clientid: kept.clientId,
  from_username: kept.username,
  payload_bytes: payloadSize(kept),
})

const missing = (topic: string) =>
  apiError("not_found", "NOT_FOUND", `nothing is retained on ${quote(topic)}`, "List the retained messages.")

export const retainedRoutes = [
  route({
    method: "GET",
    path: "/mqtt/retainer/messages",
    description: "List retained messages.",
    query: { ...pageQuery, topic: Schema.optionalKey(Schema.String.check(Schema.makeFilter(filterProblem))) },
    success: Paged(Row),
    handler: ({ query: { topic, page, limit } }) =>
      Retained.useSync((retained) => {
        if (topic !== undefined) return pageOf(retained.matching(topic), { page, limit }, toRow)
        const [end, count] = [page * limit, retained.count()]
        const data = retained.slice(end - limit, end).map(toRow)
        return { data, meta: { page, limit, hasnext: end < count, count } }
      }),
  }),
  route({
    method: "DELETE",
    path: "/mqtt/retainer/messages",
    description: "Delete all retained messages.",
    handler: () => Retained.use((retained) => retained.clear),
  }),
  route({
    method: "GET",
    ...oneRetained,
    description: "Get one, in base64.",
    success: Schema.Struct({ ...Row.fields, payload: Schema.optionalKey(Schema.String) }),
    handler: Effect.fnUntraced(function* ({ topic }) {
      const kept = (yield* Retained).get(topic)
      if (kept === undefined) return yield* missing(topic)
      return { ...toRow(kept), ...(payloadSize(kept) <= mostShownBytes && { payload: kept.payload }) }
    }),
  }),
  route({
    method: "DELETE",
    ...oneRetained,
    description: "Delete one.",
    handler: Effect.fnUntraced(function* ({ topic }) {
      if (!(yield* (yield* Retained).remove(topic))) return yield* missing(topic)
    }),
  }),
]
