// Status and metrics from `$SYS/broker/`, under EMQX's names. What the broker doesn't publish is left out.
import * as Effect from "effect/Effect"
import { ToolError } from "../../../toolkit/ToolError.ts"
import type { Connection } from "../client/Connection.ts"
import { route } from "../rest/route.ts"
import { MetricsAnswer, metricsQuery, StatusAnswer, statusQuery } from "../rest/statusShapes.ts"
import { type Link, withConnection } from "./Link.ts"
import { replay } from "./replay.ts"

const prefix = "$SYS/broker/"
const maxTopics = 1000

export const versionTopic = `${prefix}version`

/** Payloads by their topic under `$SYS/broker/`. Empty if the broker refuses the subscription. */
const readSys = Effect.fnUntraced(function* (connection: Connection, filter: string) {
  const texts = new Map<string, string>()
  yield* replay(connection, [prefix + filter], 0, ({ topic, payload }) => {
    texts.set(topic.slice(prefix.length), payload.toString("utf8", 0, 200))
    return texts.size < maxTopics
  }).pipe(Effect.catchTag("ToolError", () => Effect.void))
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

const metricTopics = {
  "bytes.received": "bytes/received",
  "bytes.sent": "bytes/sent",
  "packets.received": "messages/received",
  "packets.sent": "messages/sent",
  "messages.received": "publish/messages/received",
  "messages.sent": "publish/messages/sent",
  "messages.dropped": "publish/messages/dropped",
}

const statTopics = {
  "connections.count": "clients/total",
  "connections.max": "clients/maximum",
  "live_connections.count": "clients/connected",
  "sessions.count": "clients/total",
  "subscriptions.count": "subscriptions/count",
  // Not `retained.count`, since Mosquitto counts its own $SYS topics too.
  "retained_with_sys.count": "retained messages/count",
}

const noMetrics = new ToolError({
  code: "backend_error",
  message: `the broker publishes none of these metrics under ${prefix}`,
  suggestions: ["Ask an operator to turn $SYS on, and to let mqdesk's account read it."],
})

const nodeOf = ({ url }: Link) => new URL(url).host

const metricRoute = (link: Link, path: `/${string}`, what: string, sources: Record<string, string>) =>
  route({
    method: "GET",
    path,
    description: `${what}, as the broker last published them in $SYS (every 10 s by default). A metric that it does not publish is left out.`,
    query: metricsQuery,
    success: MetricsAnswer,
    handler: Effect.fnUntraced(function* ({ query }) {
      const texts = yield* withConnection(link, (connection) => readSys(connection, "#"))
      const found = Object.entries(sources).flatMap(([name, topic]) => {
        const text = texts.get(topic) ?? ""
        return /^\d+$/.test(text) ? [[name, Number(text)] as const] : []
      })
      if (found.length === 0) return yield* noMetrics
      const metrics = Object.fromEntries(found)
      return query.aggregate ? metrics : [{ node: nodeOf(link), ...metrics }]
    }),
  })

export const metricRoutes = (link: Link) => [
  metricRoute(link, "/metrics", "Counts of messages, packets and bytes", metricTopics),
  metricRoute(link, "/stats", "Counts of connections, sessions and subscriptions", statTopics),
]

/** Any broker that accepts a connection is running, so this needs no $SYS. */
export const statusRoute = (link: Link) =>
  route({
    method: "GET",
    path: "/status",
    description: "Check that the MQTT broker accepts connections, and get its version if it publishes one.",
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
