import { Effect, Layer } from "effect"
import { Settings } from "../../src/config/Settings.ts"
import { AdminSessions } from "../../src/plugins/rocketmq/AdminSession.ts"
import { layer } from "../../src/plugins/rocketmq/remoting/layer.ts"
import { settingsFor } from "../support/app.ts"

export const sessionsLayer = (cluster, settings = {}) =>
  Layer.provide(
    layer,
    Layer.succeed(Settings, settingsFor({ rocketmq: { clusters: { main: cluster }, ...settings } })),
  )

/** Runs a generator in a session of its own. */
export const inSession = (work) =>
  Effect.scoped(
    Effect.flatMap(
      AdminSessions.use((sessions) => sessions.open("main")),
      Effect.fnUntraced(work),
    ),
  )

/** `inSession`, on this cluster and with no earlier session to remember. */
export const sessionOn =
  (cluster, settings = {}) =>
  (work) =>
    Effect.provide(inSession(work), sessionsLayer(cluster, settings))
