// One mqtt.js connection. It never reconnects, so it can't resend a publish or hide a gap in a subscription.
import { randomBytes } from "node:crypto"
import { Socket } from "node:net"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { connect, type MqttClient } from "mqtt"
import { LinkedList } from "../../../lib/LinkedList.ts"
import { describeReason, Disconnected } from "./errors.ts"
import type { Target } from "./target.ts"

export type Resume<A, E> = (result: Effect.Effect<A, E>) => void

export interface Connection {
  readonly client: MqttClient
  /** Why the connection is over, once it is. */
  readonly loss: () => Disconnected | undefined
  readonly lost: Effect.Effect<never, Disconnected>
  /** Sends something and awaits its answer. A broker that gives none in time loses the connection. */
  readonly exchange: <A, E = never>(
    send: (resume: Resume<A, E>) => void,
  ) => Effect.Effect<A, E | Disconnected>
  /** An exchange that can't be cancelled. `done` is called exactly once. */
  readonly startExchange: <A, E>(
    send: (resume: Resume<A, E>) => void,
    done: Resume<A, E | Disconnected>,
  ) => void
  /** For use inside an exchange. */
  readonly ping: (onAnswer: () => void) => void
  /** Completes once the broker has read everything sent before it. */
  readonly roundTrip: Effect.Effect<void, Disconnected>
}

const disconnectTimeout = "500 millis"

const closed = new Disconnected({ kind: "closed", reason: "the connection was closed" })

const refused = (reasonCode: number) =>
  new Disconnected({ kind: "closed", reason: describeReason(reasonCode), reasonCode })

const fromError = (error: Error): Disconnected => {
  const code = "code" in error ? error.code : undefined
  if (typeof code === "number") return refused(code)
  // A failure to reach every address of a name has a code and no message.
  const reason = error.message || String(code)
  return new Disconnected({
    kind: code === undefined || code === "ECONNRESET" ? "closed" : "unreachable",
    reason,
  })
}

const wrapClient = (client: MqttClient, timeoutSeconds: number) => {
  const waiting = new LinkedList<Resume<never, Disconnected>>()
  const pings = { sent: 0, answered: 0, waiting: new Map<number, () => void>() }
  let loss: Disconnected | undefined

  const drop = (cause: Disconnected) => {
    if (loss !== undefined) return loss
    loss = cause
    client.end(true)
    // `end` does nothing once a clean disconnect has begun.
    client.stream.destroy()
    for (const resume of waiting.values()) resume(Effect.fail(cause))
    return cause
  }
  client.on("error", (error) => drop(fromError(error)))
  client.on("disconnect", ({ reasonCode = 0 }) => drop(refused(reasonCode)))
  client.on("close", () => drop(closed))
  // Keep-alive pings are counted too, or the answer to one could pass for ours.
  client.on("packetsend", ({ cmd }) => {
    if (cmd === "pingreq") pings.sent++
  })
  client.on("packetreceive", ({ cmd }) => {
    if (cmd !== "pingresp") return
    pings.waiting.get(++pings.answered)?.()
    pings.waiting.delete(pings.answered)
  })

  const timedOut = new Disconnected({ kind: "timeout", reason: `no answer within ${timeoutSeconds} s` })

  /** Gives the function that stops waiting. A native timer, since `Effect.timeout` would cost each publish two fibers. */
  const startUnlessLost = <A, E>(
    start: (resume: Resume<A, E>) => void,
    done: Resume<A, E | Disconnected>,
    timeoutMs?: number,
  ) => {
    const timer = timeoutMs === undefined ? undefined : setTimeout(drop, timeoutMs, timedOut)
    const forget = () => {
      clearTimeout(timer)
      return waiting.remove(link)
    }
    const finish: Resume<A, E | Disconnected> = (result) => {
      if (forget()) done(result)
    }
    const link = waiting.append(finish)
    if (loss === undefined) start(finish)
    else finish(Effect.fail(loss))
    return forget
  }

  const unlessLost = <A, E>(start: (resume: Resume<A, E>) => void, timeoutMs?: number) =>
    Effect.callback<A, E | Disconnected>((resume) => {
      const forget = startUnlessLost(start, resume, timeoutMs)
      return Effect.sync(() => void forget())
    })

  const timeoutMs = 1000 * timeoutSeconds

  const ping = (onAnswer: () => void) => {
    client.sendPing()
    pings.waiting.set(pings.sent, onAnswer)
  }

  const connection: Connection = {
    client,
    loss: () => loss,
    lost: unlessLost<never, never>(() => {}),
    exchange: (send) => unlessLost(send, timeoutMs),
    startExchange: (send, done) => void startUnlessLost(send, done, timeoutMs),
    ping,
    roundTrip: unlessLost<void, never>((resume) => ping(() => resume(Effect.void)), timeoutMs),
  }

  // A clean disconnect waits for every acknowledgement, so it is tried only when none is due.
  const disconnectCleanly = Effect.suspend(() =>
    client.connected && Object.keys(client.outgoing).length === 0
      ? unlessLost(() => client.end()).pipe(Effect.timeout(disconnectTimeout), Effect.ignore)
      : Effect.void,
  )
  return { connection, close: Effect.map(disconnectCleanly, () => drop(closed)) }
}

/** Connects and logs in. The connection lasts until it is lost or the Scope closes. */
export const open = Effect.fnUntraced(function* (target: Target, protocolVersion: 4 | 5) {
  const { connection } = yield* Effect.acquireRelease(
    Effect.sync(() => {
      const client = connect({
        ...Redacted.value(target.options),
        protocolVersion,
        // 23 characters, the most that every broker must accept.
        clientId: `mqdesk-${randomBytes(8).toString("hex")}`,
        clean: true,
        reconnectPeriod: 0,
        // Its own logger costs each publish a tenth of its time, even when it is off.
        log: () => {},
        // Later than our own limit, which gives the better error.
        connectTimeout: 2000 * target.timeoutSeconds,
      })
      // Nagle's algorithm would hold each small packet until the one before is acknowledged.
      if (client.stream instanceof Socket) client.stream.setNoDelay(true)
      return wrapClient(client, target.timeoutSeconds)
    }),
    ({ close }) => close,
  )
  yield* connection.exchange<void>((resume) => {
    if (connection.client.connected) resume(Effect.void)
    else connection.client.once("connect", () => resume(Effect.void))
  })
  return connection
})
