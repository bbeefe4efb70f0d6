// Status and figures from `$SYS/broker/`, under EMQX's names. What the broker doesn't publish is left out.
import * as Effect from "effect/Effect"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { route } from "../rest/route.ts"
import { FiguresAnswer, figuresQuery, StatusAnswer, statusQuery } from "../rest/shapes.ts"
import type { Connection } from "../client/Connection.ts"
import { type Link, withConnection } from "./Link.ts"
import { replay } from "./replay.ts"

const prefix = "$SYS/broker/"
const mostTopics = 1000

export const versionTopic = `${prefix}version`

/** Texts by the rest of their topic. A broker that refuses the subscription has none. */
const readSys = Effect.fnUntraced(function* (connection: Connection, filter: string) {
  const texts = new Map<string, string>()
  yield* replay(
    connection,
    [prefix + filter],
    0,
    ({ topic, payload }) =>
      texts.set(topic.slice(prefix.length), payload.toString("utf8", 0, 200)).size < mostTopics,
  ).pipe(Effect.catchTag("ToolError", () => Effect.void))
  return texts
})

/** Some brokers refuse a subscription by closing the connection. */
export const readVersion = (connection: Connection) =>
  readSys(connection, "version").pipe(
    Effect.map((texts) => texts.get("version")),
    Effect.catchIf(
      ({ kind }) => kind === "closed",
      () => Effect.undefined,
    ),
  )

const metrics = {
  "bytes.received": "bytes/received",
  "bytes.sent": "bytes/sent",
  "packets.received": "messages/received",
  "packets.sent": "messages/sent",
  "messages.received": "publish/messages/received",
  "messages.sent": "publish/messages/sent",
  "messages.dropped": "publish/messages/dropped",
}

const stats = {
  "connections.count": "clients/total",
  "connections.max": "clients/maximum",
  "live_connections.count": "clients/connected",
  "sessions.count": "clients/total",
  "subscriptions.count": "subscriptions/count",
  // Not `retained.count`, since Mosquitto counts its own $SYS topics too.
  "retained_with_sys.count": "retained messages/count",
}

const noFigures = new ToolError({
  code: "backend_error",
  message: `the broker publishes none of these figures under ${prefix}`,
  suggestions: ["Ask an operator to turn $SYS on, and to let mqdesk's account read it."],
})

const nodeOf = ({ url }: Link) => new URL(url).host

const figureRoute = (link: Link, path: `/${string}`, what: string, sources: Record<string, string>) =>
  route({
    method: "GET",
    path,
    description: `${what}, as the broker last published them in $SYS (every 10 s by default). Figures that it lacks are absent.`,
    query: figuresQuery,
    success: FiguresAnswer,
    handler: Effect.fnUntraced(function* ({ query }) {
      const texts = yield* withConnection(link, (connection) => readSys(connection, "#"))
      const found = Object.entries(sources).flatMap(([name, topic]) => {
        const text = texts.get(topic) ?? ""
        return /^\d+$/.test(text) ? [[name, Number(text)] as const] : []
      })
      if (found.length === 0) return yield* noFigures
      const figures = Object.fromEntries(found)
      return query.aggregate ? figures : [{ node: nodeOf(link), ...figures }]
    }),
  })

export const figureRoutes = (link: Link) => [
  figureRoute(link, "/metrics", "Counts of messages, packets and bytes", metrics),
  figureRoute(link, "/stats", "Counts of connections, sessions and subscriptions", stats),
]

/** Any broker that accepts a connection is running, so this needs no $SYS. */
export const statusRoute = (link: Link) =>
  route({
    method: "GET",
    path: "/status",
    description: "Whether the MQTT broker accepts connections, and its version if it says.",
    query: statusQuery,
    success: StatusAnswer,
    handler: Effect.fnUntraced(function* ({ query }) {
      const version = yield* withConnection(link, readVersion)
      const node_name = nodeOf(link)
      return query.format === "text"
        ? `Node ${node_name} is started\n${version ?? "The broker"} is running`
        : { node_name, ...(version && { rel_vsn: version }), broker_status: "started", app_status: "running" }
    }),
  })
