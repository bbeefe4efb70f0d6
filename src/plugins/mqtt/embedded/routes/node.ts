// The broker as a whole: its status, its one node and its one listener.
import { loadavg, totalmem } from "node:os"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Field from "../../../../lib/schema/Field.ts"
import { version } from "../../../../lib/version.ts"
import { ToolError } from "../../../../toolkit/ToolError.ts"
import { apiError, route } from "../../rest/route.ts"
import { StatusAnswer, statusQuery } from "../../rest/statusShapes.ts"
import { Alarms } from "../Alarms.ts"
import { MqttListener } from "../listen.ts"
import { Monitor } from "../Monitor.ts"
import { Sessions } from "../Sessions.ts"
import { node } from "./rows.ts"

const listenerId = "tcp:default"

const NodeRow = Schema.Struct({
  node: Schema.String,
  node_status: Schema.String,
  version: Schema.String,
  uptime: Field.required(Schema.Finite, "In milliseconds."),
  connections: Schema.Int,
  live_connections: Schema.Int,
  memory_used: Field.required(Schema.Int, "In bytes."),
  memory_total: Field.required(Schema.Int, "In bytes."),
  load1: Schema.Finite,
})

const ListenerRow = Schema.Struct({
  id: Schema.String,
  type: Schema.String,
  name: Schema.String,
  enable: Schema.Boolean,
  bind: Schema.String,
  status: Schema.Struct({
    running: Schema.Boolean,
    current_connections: Schema.Int,
    max_connections: Schema.Literal("infinity"),
  }),
})

const listenerAction = (action: "start" | "stop" | "restart", description: string) =>
  route({
    method: "POST",
    path: `/listeners/{id}/${action}`,
    description,
    params: { id: Schema.String },
    handler: Effect.fnUntraced(function* ({ id }) {
      if (id !== listenerId)
        return yield* apiError(
          "not_found",
          "BAD_LISTENER_ID",
          "no listener has this id",
          `Use ${listenerId}.`,
        )
      const { start, stop } = yield* MqttListener
      // Uninterruptible, so that a cancelled restart doesn't leave the port closed.
      const change = Effect.andThen(
        action === "start" ? Effect.void : stop,
        action === "stop" ? Effect.void : start,
      )
      yield* Effect.mapError(
        Effect.uninterruptible(change),
        ({ message }) => new ToolError({ code: "backend_error", message }),
      )
      yield* (yield* Alarms).check
    }),
  })

export const nodeRoutes = [
  route({
    method: "GET",
    path: "/status",
    description: "Get the MQTT broker's status.",
    query: statusQuery,
    success: StatusAnswer,
    handler: ({ query }) =>
      Effect.succeed(
        query.format === "text"
          ? `Node ${node} is started\nmqdesk is running`
          : { node_name: node, rel_vsn: version, broker_status: "started", app_status: "running" },
      ),
  }),
  route({
    method: "GET",
    path: "/nodes",
    description: "List the broker's nodes, with version, uptime and memory.",
    success: Schema.Array(NodeRow),
    handler: Effect.fnUntraced(function* () {
      const { sessions, connected } = (yield* Sessions).counts()
      return [
        {
          node,
          node_status: "running",
          version,
          uptime: (yield* Clock.currentTimeMillis) - (yield* Monitor).startedAt,
          connections: sessions,
          live_connections: connected,
          memory_used: process.memoryUsage.rss(),
          memory_total: totalmem(),
          load1: loadavg()[0] ?? 0,
        },
      ]
    }),
  }),
  route({
    method: "GET",
    path: "/listeners",
    description: "List the MQTT listeners and their status.",
    success: Schema.Array(ListenerRow),
    handler: () =>
      Effect.map(MqttListener, ({ bind, running, connections }) => [
        {
          id: listenerId,
          type: "tcp",
          name: "default",
          enable: true,
          bind,
          status: {
            running: running(),
            current_connections: connections(),
            max_connections: "infinity" as const,
          },
        },
      ]),
  }),
  listenerAction("start", "Open a stopped listener's port."),
  listenerAction(
    "stop",
    "Close a listener's port and disconnect its clients, until the listener is started or mqdesk restarts.",
  ),
  listenerAction("restart", "Disconnect a listener's clients and open its port again."),
]
