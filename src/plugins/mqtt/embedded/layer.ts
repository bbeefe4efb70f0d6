import type { EventEmitter } from "node:events"
import { Aedes, type Client } from "aedes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import { Capacity } from "../../../toolkit/core.ts"
import * as Lag from "../../../toolkit/Lag.ts"
import { RestApi } from "../../../toolkit/rest/RestApi.ts"
import { CallGuard } from "../CallGuard.ts"
import { lagSource } from "../lag.ts"
import { MqttBroker } from "../MqttBroker.ts"
import { MqttEndpoint } from "../MqttEndpoint.ts"
import { mqttSettings } from "../settings.ts"
import { Access, enforceAccess } from "./access.ts"
import { noDrainTimeoutMs, paceRouting } from "./aedesAdapter.ts"
import { Alarms, watchAlarms } from "./Alarms.ts"
import { authorize } from "./authorize.ts"
import { Bans } from "./Bans.ts"
import { deliverMessages } from "./delivery.ts"
import { guardCalls } from "./guardCalls.ts"
import { inProcess } from "./inProcess.ts"
import { makeIntake } from "./intake.ts"
import type { Link } from "./Link.ts"
import { connectTimeoutMs, listen, MqttListener } from "./listen.ts"
import { logRefusals } from "./logRefusals.ts"
import { Monitor, monitor } from "./Monitor.ts"
import { makePersistence } from "./persistence.ts"
import { storePublishes } from "./publishes.ts"
import { Retained } from "./Retained.ts"
import { embeddedRoutes } from "./routes/index.ts"
import { Rules } from "./Rules.ts"
import { makeSendRetained } from "./sendRetained.ts"
import { Sessions, trackSessions } from "./Sessions.ts"
import { expireSessions } from "./stored/expiry.ts"
import { openSessionStore } from "./stored/SessionStore.ts"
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

const activeAlarms = Alarms.use(({ check }) =>
  Effect.map(check, ({ active }) =>
    active.map(({ name, message }) => ({ name, summary: `${name}: ${message}` })),
  ),
)

const startAedes = Effect.fnUntraced(function* (persistence: object) {
  const fork = yield* FiberSet.makeRuntime()
  const broker = yield* Effect.acquireRelease(
    Effect.promise(() =>
      Aedes.createBroker({
        persistence,
        connectTimeout: connectTimeoutMs,
        // `paceRouting` does the queueing.
        concurrency: 0,
        // `Outlet` tells a slow client from a stalled one.
        drainTimeout: noDrainTimeoutMs,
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
    const timeoutMs = mqtt.timeout_seconds * 1000
    const refused = yield* logRefusals
    const store = yield* openSessionStore
    const intake = makeIntake(store, retained, yield* Capacity)
    const links = new WeakMap<Client, Link>()
    const broker = yield* startAedes(makePersistence(store, links))

    // The order matters: `authorize` sets the broker's checks, which later steps wrap.
    const access = yield* enforceAccess(broker, store, refused)
    yield* authorize(broker, access)
    yield* storePublishes(broker, { access, store, intake, links, refused })
    const service = inProcess(broker, intake, retained, mqtt.max_packet_bytes)
    const guard = yield* guardCalls
    const sessions = yield* trackSessions(broker, access, store, refused)
    const traffic = yield* countTraffic(broker, sessions, store, intake)
    paceRouting(broker)
    yield* expireSessions(store, access)
    const sendRetained = yield* makeSendRetained(retained, store.queues, intake)
    const handle = deliverMessages(broker, { store, sendRetained, intake, links, timeoutMs, refused })
    const listener = yield* listen(broker, handle, mqtt, refused)

    const monitoring = Layer.merge(
      Layer.effect(Monitor, monitor(retained.count)),
      Layer.effect(Alarms, watchAlarms),
    )
    const offered = Layer.merge(
      RestApi.add<RouteServices>(embeddedRoutes),
      Lag.add(lagSource({ alarms: activeAlarms })),
    )
    yield* Layer.build(Layer.provide(offered, monitoring)).pipe(
      Effect.provideService(CallGuard, guard),
      Effect.provideService(Access, access),
      Effect.provideService(Sessions, sessions),
      Effect.provideService(Traffic, traffic),
      Effect.provideService(MqttListener, listener),
    )
    const endpoint = { url: `${listener.scheme}://${listener.bind}`, embedded: true }
    return Context.make(MqttBroker, service).pipe(
      Context.add(MqttEndpoint, endpoint),
      Context.add(CallGuard, guard),
    )
  }),
).pipe(Layer.provide(storedState))
