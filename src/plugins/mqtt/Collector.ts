import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type { Call } from "../../toolkit/Call.ts"
import { type CollectLimits, collectOutput, makeCollector } from "../../toolkit/Collect.ts"
import { Settings } from "../../toolkit/core.ts"
import { payloadOutput, showPayload } from "../../toolkit/Payload.ts"
import { type Message, MqttBroker, type QoS } from "./MqttBroker.ts"
import { mqttSettings } from "./settings.ts"

export const Collected = collectOutput(
  Schema.Struct({ topic: Schema.String, qos: Schema.Int, retain: Schema.Boolean, ...payloadOutput }),
)

export const toRow = ({ topic, qos, retain, payload }: Message) => ({
  topic,
  qos,
  retain,
  ...showPayload(payload),
})

const make = Effect.gen(function* () {
  const { limits } = yield* Settings
  const mqtt = yield* mqttSettings.read
  const broker = yield* MqttBroker
  const { collect, running } = makeCollector({
    maxConcurrent: mqtt.max_collects,
    maxBytes: limits.result_bytes,
  })
  return {
    running,
    collect: (
      request: CollectLimits & { readonly topic_filter: string; readonly qos: QoS },
      call: Pick<Call, "progress" | "stopping">,
    ) =>
      collect<ReturnType<typeof toRow>>(
        (deliver) =>
          broker.subscribe(request.topic_filter, request.qos, (message) => deliver(() => toRow(message))),
        request,
        call,
      ),
  }
})

export class Collector extends Context.Service<Collector, Effect.Success<typeof make>>()(
  "mqdesk/mqtt/Collector",
) {
  static readonly layer = Layer.effect(Collector, make)
}
