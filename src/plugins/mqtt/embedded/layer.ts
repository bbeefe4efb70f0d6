import type { EventEmitter } from "node:events"
import { Aedes } from "aedes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import { RestApi } from "../../../toolkit/rest/RestApi.ts"
import { CallGuard } from "../CallGuard.ts"
import { MqttBroker } from "../MqttBroker.ts"
import { MqttEndpoint } from "../MqttEndpoint.ts"
import { mqttSettings } from "../settings.ts"
import { Access, enforceAccess } from "./access.ts"
import { openSessionStore, replaceRetainedStore } from "./aedesAdapter.ts"
import { Alarms, watchAlarms } from "./Alarms.ts"
import { authorize } from "./authorize.ts"
import { Bans } from "./Bans.ts"
import { guardCalls } from "./guardCalls.ts"
import { inProcess } from "./inProcess.ts"
import { listen, MqttListener } from "./listen.ts"
import { Monitor, monitor } from "./Monitor.ts"
import { Retained } from "./Retained.ts"
import { embeddedRoutes } from "./routes/index.ts"
import { Rules } from "./Rules.ts"
import { Sessions, trackSessions } from "./Sessions.ts"
import { countTraffic, Traffic } from "./Traffic.ts"
import { Users } from "./Users.ts"

type RouteServices =
  | CallGuard
  | Bans
  | Users
  | Rules
  | Retained
  | Access
  | Sessions
  | Traffic
  | MqttListener
  | Monitor
  | Alarms

const storedState = Layer.mergeAll(Bans.layer, Users.layer, Rules.layer, Retained.layer)

const startAedes = Effect.fnUntraced(function* (timeoutSeconds: number) {
  const fork = yield* FiberSet.makeRuntime()
  const broker = yield* Effect.acquireRelease(
    Effect.promise(() =>
      Aedes.createBroker({
        // With a limit, one subscriber that stops reading would hold up every topic.
        concurrency: 0,
        drainTimeout: timeoutSeconds * 1000,
      }),
    ),
    (running) => Effect.callback<void>((resume) => running.close(() => resume(Effect.void))),
  )
  const events: EventEmitter = broker
  events.on("error", (error: Error) => fork(Effect.logError(`the embedded MQTT broker: ${error.message}`)))
  return broker
})

/** Runs aedes in this process. */
export const layer = Layer.effectContext(
  Effect.gen(function* () {
    const mqtt = yield* mqttSettings.read
    const retained = yield* Retained
    const broker = yield* startAedes(mqtt.timeout_seconds)
    const store = openSessionStore(broker)
    replaceRetainedStore(broker, retained.messages)

    // The order matters: `authorize` sets the broker's `authorizeForward`, which later steps wrap.
    const access = yield* enforceAccess(broker, store)
    yield* authorize(broker, access)
    const service = inProcess(broker, store, retained, mqtt.max_packet_bytes)
    const guard = yield* guardCalls
    const sessions = yield* trackSessions(broker, access)
    const traffic = yield* countTraffic(broker, sessions, store)
    const listener = yield* listen(broker, mqtt)

    const monitoring = Layer.merge(
      Layer.effect(Monitor, monitor(retained.count)),
      Layer.effect(Alarms, watchAlarms),
    )
    yield* Layer.build(Layer.provide(RestApi.add<RouteServices>(embeddedRoutes), monitoring)).pipe(
      Effect.provideService(CallGuard, guard),
      Effect.provideService(Access, access),
      Effect.provideService(Sessions, sessions),
      Effect.provideService(Traffic, traffic),
      Effect.provideService(MqttListener, listener),
    )
    const endpoint = { url: `mqtt://${listener.bind}`, embedded: true }
    return Context.make(MqttBroker, service).pipe(
      Context.add(MqttEndpoint, endpoint),
      Context.add(CallGuard, guard),
    )
  }),
).pipe(Layer.provide(storedState))
