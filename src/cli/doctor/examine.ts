import * as Effect from "effect/Effect"
import { Settings } from "../../config/Settings.ts"
import type { Finding } from "../../toolkit/Check.ts"
import { checkDataFolder } from "./dataFolder.ts"
import { listenerChecks } from "./listeners.ts"
import { checkMqtt, checkMqttApi } from "../../plugins/mqtt/doctor.ts"
import { checkNats, checkStore } from "./store.ts"
import { checkCluster } from "../../plugins/rocketmq/doctor.ts"

/** Runs every check that these settings call for, all at once. */
export const examine = (settings: Settings["Service"]): Effect.Effect<ReadonlyArray<Finding>> => {
  const { store, mqtt, mqtt_api, mq9, nats, rocketmq } = settings
  const checks: Array<Effect.Effect<ReadonlyArray<Finding>, never, Settings>> = [
    ...listenerChecks,
    store.url === undefined ? checkDataFolder(settings.data_dir) : checkStore,
    ...(mqtt.url === undefined ? [] : [checkMqtt(mqtt.url, mqtt)]),
    ...(mqtt_api.url === undefined ? [] : [checkMqttApi(mqtt_api.url, mqtt_api)]),
    ...Object.entries(rocketmq.clusters).map(([name, cluster]) => checkCluster(settings, name, cluster)),
    ...Object.entries({ mq9, nats }).flatMap(([table, system]) =>
      system.url === undefined ? [] : [checkNats(table, system)],
    ),
  ]
  return Effect.all(checks, { concurrency: "unbounded" }).pipe(
    Effect.map((findings) => findings.flat()),
    Effect.provideService(Settings, settings),
  )
}
