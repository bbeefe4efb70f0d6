import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { CallGuard } from "../CallGuard.ts"
import { serveRoutes } from "../mosquitto/serveRoutes.ts"
import { MqttBroker } from "../MqttBroker.ts"
import { MqttEndpoint } from "../MqttEndpoint.ts"
import { mqttSettings } from "../settings.ts"
import { dialer } from "./dialer.ts"
import { makePublisher } from "./publisher.ts"
import { subscriber } from "./subscriber.ts"
import { makeTarget } from "./target.ts"

/** Uses an outside broker. Calls connect as they need to, so the broker may be down at the start. */
export const layer = (secretUrl: Redacted.Redacted<string>, manageOverMqtt: boolean) =>
  Layer.effectContext(
    Effect.gen(function* () {
      const mqtt = yield* mqttSettings.read
      const target = yield* makeTarget(secretUrl, mqtt)
      const { url } = target
      const dial = dialer(target, mqtt.protocol)
      const broker = { publish: yield* makePublisher(url, dial), subscribe: subscriber(url, dial) }
      const { username } = Redacted.value(target.options)
      if (manageOverMqtt)
        yield* Effect.provideService(serveRoutes({ url, dial, username }), MqttBroker, broker)
      return Context.make(MqttBroker, broker).pipe(
        Context.add(MqttEndpoint, { url, embedded: false }),
        Context.add(CallGuard, CallGuard.none),
      )
    }),
  )
