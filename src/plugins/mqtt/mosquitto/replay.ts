// MQTT shows retained messages only to a new subscription, and doesn't mark the last of them.
import * as Effect from "effect/Effect"
import type { OnMessageCallback } from "mqtt"
import type { Connection } from "../client/Connection.ts"
import { subscribeOn } from "../client/subscriber.ts"
import type { Message, QoS } from "../MqttBroker.ts"

const quietPeriod = "100 millis"

/** Passes on each retained message, until the broker falls quiet or `take` gives false. */
export const replay = Effect.fnUntraced(function* (
  connection: Connection,
  filters: Array<string>,
  qos: QoS,
  take: (message: Message) => boolean,
) {
  let received = 0
  let wantsMore = true
  // A broker clears the flag on a live message, even one that was published to be retained.
  const onMessage: OnMessageCallback = (topic, payload, packet) => {
    if (!packet.retain || !wantsMore) return
    received++
    wantsMore = take({ topic, payload, qos: packet.qos, retain: true })
  }
  connection.client.on("message", onMessage)
  yield* subscribeOn(connection, filters, qos)
  yield* connection.roundTrip
  // The pings make "quiet" mean that the broker had nothing to send, however slow the link is.
  for (let before = -1; received !== before;) {
    if (!wantsMore) break
    before = received
    yield* connection.roundTrip
    yield* Effect.sleep(quietPeriod)
    yield* connection.roundTrip
  }
  wantsMore = false
})
