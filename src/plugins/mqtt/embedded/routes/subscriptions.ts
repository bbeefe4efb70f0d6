import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../../../lib/schema/Field.ts"
import { Paged, pageOf, pageQuery } from "../../../../toolkit/rest/pages.ts"
import { showsSubscription } from "../../namespace.ts"
import { route } from "../../rest/route.ts"
import { filteredByTopic } from "../../rest/touches.ts"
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
    touches: filteredByTopic,
    handler: Effect.fnUntraced(function* ({ query }, { caller }) {
      const { byId, counts } = yield* Sessions
      const { clientid, topic, match_topic, qos } = query
      const holders = clientid === undefined ? byId.values() : [byId.get(clientid) ?? []].flat()
      const rows = Iterator.from(holders)
        .flatMap(subscriptionsOf)
        .filter(
          (row) =>
            showsSubscription(caller, row.topic) &&
            (topic ?? row.topic) === row.topic &&
            (qos ?? row.qos) === row.qos &&
            (match_topic === undefined || matches(row.topic, match_topic)),
        )
      const isUnfiltered = (clientid ?? topic ?? match_topic ?? qos) === undefined
      if (caller.allow !== undefined) {
        const all = rows.toArray()
        return pageOf(all, query, (row) => row, all.length)
      }
      return pageOf(rows, query, (row) => row, isUnfiltered ? counts().subscriptions : undefined)
    }),
  }),
  route({
    method: "GET",
    path: "/topics",
    description: "List subscribed topic filters, not published topics.",
    query: { ...pageQuery, topic: text },
    success: Paged(Schema.Struct({ topic: Schema.String, node: Schema.String })),
    touches: filteredByTopic,
    handler: Effect.fnUntraced(function* ({ query }, { caller }) {
      const { filters } = yield* Sessions
      const toRow = (topic: string) => ({ topic, node })
      if (query.topic === undefined && caller.allow === undefined)
        return pageOf(filters.keys(), query, toRow, filters.size)
      const candidates = query.topic === undefined ? [...filters.keys()] : [query.topic]
      const found = candidates.filter((filter) => filters.has(filter) && showsSubscription(caller, filter))
      return pageOf(found, query, toRow, found.length)
    }),
  }),
]
