// Counts what passes through the broker, which keeps no counters of its own.
import type { Aedes } from "aedes"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { beforeRouting, hasLiveSubscriber } from "./aedesAdapter.ts"
import type { Drops } from "./Drops.ts"
import type { Intake } from "./intake.ts"
import type { Sessions } from "./Sessions.ts"
import type { SessionStore } from "./stored/SessionStore.ts"

/** This many refused logins within a minute raise an alarm. */
export const refusalAlarmThreshold = 20

const zeroes = () => ({
  "messages.received": 0,
  "messages.sent": 0,
  "messages.dropped": 0,
  "client.connected": 0,
  "client.disconnected": 0,
  "packets.connack.error": 0,
  "packets.connack.auth_error": 0,
})

export class Traffic extends Context.Service<
  Traffic,
  {
    /** Since the start, under EMQX's names. */
    readonly totals: Readonly<ReturnType<typeof zeroes>>
    /** The messages that each persistent session has yet to acknowledge, if any. */
    readonly queued: ReadonlyMap<string, { readonly length: number }>
    readonly drops: Drops
    /** The last `refusalAlarmThreshold` refused logins, oldest first. */
    readonly refusals: ReadonlyArray<{ readonly at: number; readonly clientid: string }>
  }
>()("mqdesk/mqtt/Traffic") {}

/** The CONNACK codes for a bad user name or password, and for "not authorized". */
const authRefusals = new Set<number | undefined>([4, 5])

/** Wraps `authorizeForward`, so call it once that is set. */
export const countTraffic = Effect.fnUntraced(function* (
  broker: Aedes,
  sessions: Sessions["Service"],
  store: SessionStore,
  intake: Intake,
): Effect.fn.Return<Traffic["Service"]> {
  const clock = yield* Clock.Clock
  const totals = zeroes()
  const refusals: Array<{ at: number; clientid: string }> = []

  beforeRouting(broker, (packet) => {
    if (packet.topic.startsWith("$SYS/")) return
    totals["messages.received"]++
    if (!intake.recipientsOf(packet) && !hasLiveSubscriber(broker, packet.topic)) totals["messages.dropped"]++
    const sender = packet.clientId === undefined ? undefined : sessions.byId.get(packet.clientId)
    if (sender === undefined) return
    sender.messages.received++
    sender.messages.receivedBytes += Buffer.byteLength(packet.payload)
    sender.messages.lastTopic = packet.topic
  })

  const { authorizeForward } = broker
  broker.authorizeForward = (client, packet) => {
    const forwarded = authorizeForward(client, packet)
    if (forwarded) {
      totals["messages.sent"]++
      const receiver = sessions.byId.get(client.id)
      if (receiver !== undefined) receiver.messages.sent++
    }
    return forwarded
  }

  broker.on("client", () => totals["client.connected"]++)
  broker.on("clientDisconnect", () => totals["client.disconnected"]++)
  broker.on("connackSent", ({ returnCode }, client) => {
    if (returnCode !== 0) totals["packets.connack.error"]++
    if (!authRefusals.has(returnCode)) return
    totals["packets.connack.auth_error"]++
    refusals.push({ at: clock.currentTimeMillisUnsafe(), clientid: client.id.slice(0, 100) })
    if (refusals.length > refusalAlarmThreshold) refusals.shift()
  })

  return { totals, queued: store.byClientId, drops: store.drops, refusals }
})
