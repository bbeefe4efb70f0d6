import { Effect, Layer, ManagedRuntime } from "effect"
import { Settings } from "../../src/config/Settings.ts"
import { AdminSessions } from "../../src/plugins/rocketmq/AdminSession.ts"
import { layer } from "../../src/plugins/rocketmq/remoting/layer.ts"
import { settingsFor } from "../support/app.ts"

/** Gives a function that runs a generator in a session of its own on this cluster. */
export const sessionsOn = (cluster, settings = {}) => {
  const all = settingsFor({ rocketmq: { clusters: { main: cluster }, ...settings } })
  const runtime = ManagedRuntime.make(Layer.provide(layer, Layer.succeed(Settings, all)))
  const open = AdminSessions.use((sessions) => sessions.open("main"))
  return (work, options?) =>
    runtime.runPromise(Effect.scoped(Effect.flatMap(open, Effect.fnUntraced(work))), options)
}
