import type { EventEmitter } from "node:events"
import { Aedes } from "aedes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import { RestApi } from "../../../toolkit/rest/RestApi.ts"
import { MqttBroker } from "../MqttBroker.ts"
import { MqttEndpoint } from "../MqttEndpoint.ts"
import { Alarms, watchAlarms } from "./Alarms.ts"
import { guard } from "./guard.ts"
import { inProcess } from "./inProcess.ts"
import { listen, MqttListener } from "./listen.ts"
import { Monitor, monitor } from "./Monitor.ts"
import { watchQueues } from "./queues.ts"
import { embeddedRoutes } from "./routes/index.ts"
import { Sessions, trackSessions } from "./Sessions.ts"
import { countTraffic, Traffic } from "./Traffic.ts"
import { mqttSettings } from "../settings.ts"

type Observed = Sessions | Traffic | MqttListener | Monitor | Alarms

/** Runs aedes in this process. */
export const layer = Layer.effectContext(
  Effect.gen(function* () {
    const mqtt = yield* mqttSettings.read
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

    const queues = watchQueues(broker)
    const { store, access, retained } = yield* guard(broker)
    const service = inProcess(broker, store, mqtt.max_packet_bytes)
    const sessions = yield* trackSessions(broker, access)
    const traffic = yield* countTraffic(broker, sessions, queues)
    const listener = yield* listen(broker, mqtt)

    const observed = Layer.merge(
      Layer.effect(Monitor, monitor(retained.count)),
      Layer.effect(Alarms, watchAlarms),
    )
    yield* Layer.build(Layer.provide(RestApi.add<Observed>(embeddedRoutes), observed)).pipe(
      Effect.provideService(Sessions, sessions),
      Effect.provideService(Traffic, traffic),
      Effect.provideService(MqttListener, listener),
    )
    const endpoint = { url: `mqtt://${listener.bind}`, embedded: true }
    return Context.make(MqttBroker, service).pipe(Context.add(MqttEndpoint, endpoint))
  }),
)
