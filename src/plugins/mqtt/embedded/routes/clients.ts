import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../../../lib/schema/Field.ts"
import { Paged, pageOf, pageQuery } from "../../../../toolkit/rest/pages.ts"
import { apiError, route } from "../../rest/route.ts"
import type { Session } from "../SessionIndex.ts"
import { Sessions } from "../Sessions.ts"
import { Traffic } from "../Traffic.ts"
import { node, timestamp } from "./rows.ts"
import { SubscriptionRow, subscriptionsOf } from "./subscriptions.ts"

const ClientRow = Schema.Struct({
  clientid: Schema.String,
  username: Schema.NullOr(Schema.String),
  connected: Schema.Boolean,
  connected_at: Schema.String,
  disconnected_at: Schema.optionalKey(Schema.String),
  ip_address: Schema.String,
  port: Schema.Int,
  keepalive: Schema.Int,
  clean_start: Schema.Boolean,
  proto_ver: Schema.Int,
  subscriptions_cnt: Schema.Int,
  mqueue_len: Schema.Int,
  recv_msg: Schema.Int,
  recv_payload_bytes: Schema.Int,
  last_topic: Schema.optionalKey(Schema.String),
  send_msg: Schema.Int,
  node: Schema.String,
})

type Queued = Traffic["Service"]["queued"]

const sortable = {
  recv_msg: (session: Session) => session.messages.received,
  recv_payload_bytes: (session: Session) => session.messages.receivedBytes,
  send_msg: (session: Session) => session.messages.sent,
  mqueue_len: (session: Session, queued: Queued) => queued.get(session.id) ?? 0,
}

/** A topic may be 64 KiB, and a page has a hundred rows. */
const maxTopicLength = 200
const shortenTopic = (topic: string) =>
  topic.length > maxTopicLength ? `${topic.slice(0, maxTopicLength).toWellFormed()}…` : topic

const toRow = (session: Session, queued: Queued): typeof ClientRow.Type => ({
  clientid: session.id,
  username: session.username ?? null,
  connected: session.client !== undefined,
  connected_at: timestamp(session.connectedAt),
  ...(session.disconnectedAt !== undefined && { disconnected_at: timestamp(session.disconnectedAt) }),
  ip_address: session.address,
  port: session.port,
  keepalive: session.keepalive,
  clean_start: session.clean,
  proto_ver: session.version,
  subscriptions_cnt: session.subscriptions.size,
  mqueue_len: sortable.mqueue_len(session, queued),
  recv_msg: session.messages.received,
  recv_payload_bytes: session.messages.receivedBytes,
  ...(session.messages.lastTopic !== undefined && { last_topic: shortenTopic(session.messages.lastTopic) }),
  send_msg: session.messages.sent,
  node,
})

const optionalText = Schema.optionalKey(Schema.String)
const oneOrMany = Schema.optionalKey(Schema.Union([Schema.String, Schema.Array(Schema.String)]))

const filterQuery = {
  clientid: oneOrMany,
  username: oneOrMany,
  like_clientid: optionalText,
  like_username: optionalText,
  ip_address: optionalText,
  conn_state: Schema.optionalKey(Schema.Literals(["connected", "disconnected"])),
  proto_ver: Schema.optionalKey(Field.intBetween(3, 5)),
}

const select = (byId: ReadonlyMap<string, Session>, filters: Schema.Struct.Type<typeof filterQuery>) => {
  const {
    clientid,
    username,
    like_clientid = "",
    like_username = "",
    ip_address,
    conn_state,
    proto_ver,
  } = filters
  const usernames = username === undefined ? undefined : new Set<string | undefined>(Arr.ensure(username))
  const candidates =
    clientid === undefined
      ? byId.values()
      : [...new Set(Arr.ensure(clientid))].flatMap((id) => byId.get(id) ?? [])
  return Iterator.from(candidates).filter(
    (session) =>
      (usernames?.has(session.username) ?? true) &&
      session.id.includes(like_clientid) &&
      (session.username ?? "").includes(like_username) &&
      (ip_address ?? session.address) === session.address &&
      (proto_ver ?? session.version) === session.version &&
      (conn_state === undefined || (conn_state === "connected") === (session.client !== undefined)),
  )
}

const find = Effect.fnUntraced(function* (clientid: string) {
  const session = (yield* Sessions).byId.get(clientid)
  if (session !== undefined) return session
  const next = "List the clients, with like_clientid to search."
  return yield* apiError("not_found", "CLIENTID_NOT_FOUND", "no client or session has this id", next)
})

const params = { clientid: Schema.String }

export const clientRoutes = [
  route({
    method: "GET",
    path: "/clients",
    description: "List clients and offline sessions.",
    query: {
      ...pageQuery,
      ...filterQuery,
      sort: Field.optional(
        Schema.Literals(Object.keys(sortable) as Array<keyof typeof sortable>),
        "Highest first. Use recv_msg to find noisy publishers, then collect a row's last_topic to see what it sends.",
      ),
    },
    success: Paged(ClientRow),
    handler: Effect.fnUntraced(function* ({ query: { page, limit, sort, ...filters } }) {
      const { byId } = yield* Sessions
      const { queued } = yield* Traffic
      const found = select(byId, filters)
      const sortKey = sort && sortable[sort]
      const sorted = sortKey && found.toArray().toSorted((a, b) => sortKey(b, queued) - sortKey(a, queued))
      const count = Object.keys(filters).length === 0 ? byId.size : sorted?.length
      return pageOf(sorted ?? found, { page, limit }, (session) => toRow(session, queued), count)
    }),
  }),
  route({
    method: "GET",
    path: "/clients/{clientid}",
    description: "Get a client.",
    params,
    success: ClientRow,
    handler: Effect.fnUntraced(function* ({ clientid }) {
      return toRow(yield* find(clientid), (yield* Traffic).queued)
    }),
  }),
  route({
    method: "DELETE",
    path: "/clients/{clientid}",
    description: "Kick a client and discard its session. It can reconnect unless banned.",
    params,
    handler: ({ clientid }) => Sessions.use(({ kick }) => Effect.flatMap(find(clientid), kick)),
  }),
  route({
    method: "POST",
    path: "/clients/kickout/bulk",
    description: "Kick several clients by id. Unknown ids are skipped.",
    body: Schema.Array(Schema.String).check(Schema.isBetweenLength(1, 10_000)),
    handler: ({ body }) =>
      Sessions.use(({ byId, kick }) =>
        Effect.forEach(select(byId, { clientid: body }), kick, { discard: true }),
      ),
  }),
  route({
    method: "GET",
    path: "/clients/{clientid}/subscriptions",
    description: "List a client's subscriptions.",
    params,
    success: Schema.Array(SubscriptionRow),
    handler: ({ clientid }) => Effect.map(find(clientid), (session) => subscriptionsOf(session).toArray()),
  }),
]
