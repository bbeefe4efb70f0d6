// Publishes over one shared connection, made on demand.
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as RcRef from "effect/RcRef"
import { holdWrites } from "../../../lib/holdWrites.ts"
import { LinkedList } from "../../../lib/LinkedList.ts"
import { withRequestSpan } from "../../../lib/requestSpan.ts"
import type { ToolError } from "../../../toolkit/ToolError.ts"
import { propertiesUnsupported, type Publication, type QoS, type Receipt } from "../MqttBroker.ts"
import type { Connection, Resume } from "./Connection.ts"
import type { Dial } from "./dialer.ts"
import {
  connectionLost,
  type Disconnected,
  failureCode,
  overBrokerLimit,
  publishRefused,
  unconfirmed,
} from "./errors.ts"

const noMatchingSubscribers = 16
const maxInFlight = 1000
/** MQTT 3.1.1 can't announce its limit, so this is the lowest common default. */
const maxInFlightUnannounced = 20
/** How mqtt.js begins its error for a message over a limit that the broker announced. It has no code. */
const localRefusal = "Publish refused: "

/** Gives the loss, as a value, if the connection ended before the message was written. */
type Send = (publication: Publication) => Effect.Effect<Receipt | Disconnected, ToolError>

/** Any other error means that the connection is ending, which fails the exchange. */
const refusalOf = (error: Error) => {
  if ("code" in error && typeof error.code === "number") return publishRefused(error.code)
  return error.message.startsWith(localRefusal)
    ? overBrokerLimit(error.message.slice(localRefusal.length))
    : undefined
}

const makeSend = (url: string, connection: Connection): Send => {
  const { client } = connection
  const isVersion5 = client.options.protocolVersion === 5
  const { receiveMaximum = isVersion5 ? maxInFlight : maxInFlightUnannounced } = client.serverProperties ?? {}
  const inFlightLimit = Math.min(receiveMaximum, maxInFlight)

  // mqtt.js passes on the reason code only of a refusal.
  const unmatched = new Set<number | undefined>()
  client.on("packetreceive", (packet) => {
    const isAck = packet.cmd === "puback" || packet.cmd === "pubrec"
    if (isAck && packet.reasonCode === noMatchingSubscribers) unmatched.add(packet.messageId)
  })

  const receiptFor = (qos: QoS, messageId: number | undefined): Receipt => {
    if (qos === 0) return "unacknowledged"
    if (!isVersion5) return "acknowledged_only"
    return unmatched.delete(messageId) ? "no_subscribers" : "accepted"
  }

  const transmit = (publication: Publication, resume: Resume<Receipt, ToolError>) => {
    const { topic, payload, retain, properties, qos } = publication
    holdWrites(client.stream)
    client.publish(
      topic,
      payload,
      properties ? { qos, retain, properties } : { qos, retain },
      (error, packet) => {
        if (error) {
          const refusal = refusalOf(error)
          return refusal && resume(Effect.fail(refusal))
        }
        const receipt = Effect.succeed(receiptFor(qos, packet?.messageId))
        // A write to a dead connection succeeds too. The answer to a ping shows that the broker read the message.
        if (qos === 0) connection.ping(() => resume(receipt))
        else resume(receipt)
      },
    )
  }

  let inFlight = 0
  const queued = new LinkedList<() => void>()
  const hasRoom = () => inFlight < inFlightLimit
  let isStarting = false
  /** A message that is refused at once comes back here, and must not deepen the stack. */
  const startQueued = () => {
    if (isStarting) return
    isStarting = true
    try {
      for (let next = queued.first; next && hasRoom(); next = queued.first) {
        queued.remove(next)
        next.value()
      }
    } finally {
      isStarting = false
    }
  }

  // The broker counts a message until it has answered, so a cancelled call's message stays in flight.
  const sendInTurn = (publication: Publication) =>
    Effect.callback<Receipt | Disconnected, ToolError | Disconnected>((resume) => {
      const start = () => {
        const loss = connection.loss()
        if (loss !== undefined) return resume(Effect.succeed(loss))
        inFlight++
        connection.startExchange<Receipt, ToolError>(
          (finish) => transmit(publication, finish),
          (outcome) => {
            inFlight--
            startQueued()
            resume(outcome)
          },
        )
      }
      const link = queued.append(start)
      startQueued()
      return Effect.sync(() => void queued.remove(link))
    })

  return (publication) =>
    publication.properties !== undefined && !isVersion5
      ? Effect.fail(propertiesUnsupported)
      : Effect.mapError(sendInTurn(publication), (error) =>
          error._tag === "Disconnected" ? unconfirmed(url, error) : error,
        )
}

export const makePublisher = Effect.fnUntraced(function* (url: string, dial: Dial) {
  let current: Send | undefined
  const shared = yield* RcRef.make({
    acquire: Effect.map(dial, (connection) => (current = makeSend(url, connection))),
    idleTimeToLive: Duration.infinity,
  })

  /** Only the first caller to find a connection dead discards it; a later one would discard its replacement. */
  const discard = (dead: Send) =>
    Effect.suspend(() => {
      if (current !== dead) return Effect.void
      current = undefined
      return RcRef.invalidate(shared)
    }).pipe(Effect.uninterruptible)

  // A message that was never written may safely try a new connection. The first may have died while idle.
  const publish = Effect.fnUntraced(function* (publication: Publication) {
    for (let attemptsLeft = 2; ; attemptsLeft--) {
      const send = current ?? (yield* Effect.scoped(RcRef.get(shared)))
      const outcome = yield* send(publication)
      if (typeof outcome === "string") return outcome
      yield* discard(send)
      if (attemptsLeft === 0) return yield* connectionLost(url, outcome)
    }
  })
  return (publication: Publication) => withRequestSpan("mqtt publish", publish(publication), failureCode)
})
