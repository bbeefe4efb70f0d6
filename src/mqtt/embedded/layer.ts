import type { EventEmitter } from "node:events"
import { Aedes } from "aedes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import { Settings } from "../../config/Settings.ts"
import { MqttBroker } from "../MqttBroker.ts"
import { MqttEndpoint } from "../MqttEndpoint.ts"
import { enforceAccess } from "./access.ts"
import { inProcess } from "./inProcess.ts"
import { listen } from "./listen.ts"
import { openStore } from "./store.ts"

/** Runs aedes in this process. */
export const layer = Layer.effectContext(
  Effect.gen(function* () {
    const { mqtt } = yield* Settings
    const fork = yield* FiberSet.makeRuntime()
    const broker = yield* Effect.acquireRelease(
      Effect.promise(() =>
        Aedes.createBroker({
          // With a limit, one subscriber that stops reading would hold up every topic.
          concurrency: 0,
          drainTimeout: mqtt.timeout_seconds * 1000,
        }),
      ),
      (running) => Effect.callback<void>((resume) => running.close(() => resume(Effect.void))),
    )
    const events: EventEmitter = broker
    events.on("error", (error: Error) => fork(Effect.logError(`the embedded MQTT broker: ${error.message}`)))

    yield* enforceAccess(broker)
    const service = inProcess(broker, openStore(broker), mqtt.max_packet_bytes)
    const url = yield* listen(broker, mqtt)
    return Context.make(MqttBroker, service).pipe(Context.add(MqttEndpoint, { url, embedded: true }))
  }),
)
