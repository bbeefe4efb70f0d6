import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../../../lib/schema/Field.ts"
import { Paged, pageOf, pageQuery } from "../../../../toolkit/rest/pages.ts"
import { route } from "../../rest/route.ts"
import { matches } from "../../topics.ts"
import type { Session } from "../SessionIndex.ts"
import { Sessions } from "../Sessions.ts"
import { node } from "./rows.ts"

export const SubscriptionRow = Schema.Struct({
  clientid: Schema.String,
  topic: Schema.String,
  qos: Schema.Int,
  nl: Schema.Int,
  rap: Schema.Int,
  rh: Schema.Int,
  durable: Schema.Boolean,
  node: Schema.String,
})

// MQTT 3.1.1 has no subscription options, and no session outlives the process, which is EMQX's `durable`.
export const subscriptionsOf = ({ id, subscriptions }: Session) =>
  subscriptions
    .entries()
    .map(([topic, qos]) => ({ clientid: id, topic, qos, nl: 0, rap: 0, rh: 0, durable: false, node }))

const text = Schema.optionalKey(Schema.String)

export const subscriptionRoutes = [
  route({
    method: "GET",
    path: "/subscriptions",
    description: "List subscriptions.",
    query: {
      ...pageQuery,
      clientid: text,
      topic: text,
      match_topic: Field.optional(Schema.String, "Only filters that match this topic."),
      qos: Schema.optionalKey(Field.intBetween(0, 2)),
    },
    success: Paged(SubscriptionRow),
    handler: Effect.fnUntraced(function* ({ query }) {
      const { byId, counts } = yield* Sessions
      const { clientid, topic, match_topic, qos } = query
      const holders = clientid === undefined ? byId.values() : [byId.get(clientid) ?? []].flat()
      const rows = Iterator.from(holders)
        .flatMap(subscriptionsOf)
        .filter(
          (row) =>
            (topic ?? row.topic) === row.topic &&
            (qos ?? row.qos) === row.qos &&
            (match_topic === undefined || matches(row.topic, match_topic)),
        )
      const isUnfiltered = (clientid ?? topic ?? match_topic ?? qos) === undefined
      return pageOf(rows, query, (row) => row, isUnfiltered ? counts().subscriptions : undefined)
    }),
  }),
  route({
    method: "GET",
    path: "/topics",
    description: "List subscribed topic filters, not published topics.",
    query: { ...pageQuery, topic: text },
    success: Paged(Schema.Struct({ topic: Schema.String, node: Schema.String })),
    handler: Effect.fnUntraced(function* ({ query }) {
      const { filters } = yield* Sessions
      const found = query.topic === undefined ? undefined : [query.topic].filter((one) => filters.has(one))
      return pageOf(
        found ?? filters.keys(),
        query,
        (topic) => ({ topic, node }),
        found?.length ?? filters.size,
      )
    }),
  }),
]
