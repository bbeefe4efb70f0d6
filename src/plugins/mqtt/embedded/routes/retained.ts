import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { quote } from "../../../../lib/schema/nearest.ts"
import { Paged, pageOf, pageQuery } from "../../../../toolkit/rest/pages.ts"
import { maxShownPayloadBytes, retainedMessageRoute } from "../../rest/managementShapes.ts"
import { apiError, route } from "../../rest/route.ts"
import { filterProblem } from "../../topics.ts"
import { type RetainedMessage, payloadSize, Retained } from "../Retained.ts"

const Row = Schema.Struct({
  msgid: Schema.String,
  topic: Schema.String,
  qos: Schema.Int,
  publish_at: Schema.String,
  from_clientid: Schema.String,
  from_username: Schema.String,
  payload_bytes: Schema.Int,
})

const toRow = (message: RetainedMessage): typeof Row.Type => ({
  msgid: message.id,
  topic: message.topic,
  qos: message.qos,
  publish_at: new Date(message.at).toISOString(),
  from_clientid: message.clientId,
  from_username: message.username,
  payload_bytes: payloadSize(message),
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
    ...retainedMessageRoute,
    description: "Read a topic's retained message. The payload is base64.",
    success: Schema.Struct({ ...Row.fields, payload: Schema.optionalKey(Schema.String) }),
    handler: Effect.fnUntraced(function* ({ topic }) {
      const message = (yield* Retained).get(topic)
      if (message === undefined) return yield* missing(topic)
      return {
        ...toRow(message),
        ...(payloadSize(message) <= maxShownPayloadBytes && { payload: message.payload }),
      }
    }),
  }),
  route({
    method: "DELETE",
    ...retainedMessageRoute,
    description: "Delete a topic's retained message.",
    handler: Effect.fnUntraced(function* ({ topic }) {
      if (!(yield* (yield* Retained).remove(topic))) return yield* missing(topic)
    }),
  }),
]
