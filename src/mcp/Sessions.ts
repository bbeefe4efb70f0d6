import { createHmac, randomBytes, timingSafeEqual } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { BoundedMap } from "../lib/BoundedMap.ts"
import { Buckets } from "../store/Buckets.ts"
import { Replicas } from "../store/Replicas.ts"
import type { StoreError } from "../store/StoreError.ts"
import type { Caller } from "../toolkit/Caller.ts"

export interface Session {
  readonly id: string
  readonly version: string
}

const lifetime = Duration.days(30)
export const endedSessions = { name: "ended_sessions", lifetime }
const trustedForMs = 1000
const maxRemembered = 10_000

/**
 * A session is its id: the revision, the expiry and a nonce, signed together with the caller's name.
 * Only ended ones are stored, so an id works on any replica and after a restart.
 */
export class Sessions extends Context.Service<
  Sessions,
  {
    readonly issue: (caller: Caller, version: string) => string
    /** Gives undefined for an id that is forged, another caller's, expired or ended. */
    readonly find: (caller: Caller, id: string) => Effect.Effect<Session | undefined, StoreError>
    /** How many made a request here in the last five minutes. */
    readonly activeCount: () => number
    readonly end: (session: Session) => Effect.Effect<void, StoreError>
  }
>()("mqdesk/mcp/Sessions") {
  static readonly layer = Layer.effect(
    Sessions,
    Effect.gen(function* () {
      const buckets = yield* Buckets
      const replicas = yield* Replicas
      const clock = yield* Clock.Clock
      const ended = yield* buckets.open(endedSessions.name, Schema.Boolean, {
        ...endedSessions,
        ifUnreadable: () => true,
      })
      const secrets = yield* buckets.open("secrets", Schema.Uint8ArrayFromBase64)
      // Of replicas that start together, one write wins and all read it.
      yield* secrets.create("sessions", randomBytes(32))
      const { value: secret } = yield* Effect.orDie(
        Effect.flatMap(secrets.get("sessions"), Effect.fromNullishOr),
      )

      const signed = (caller: Caller, claims: string) =>
        `${claims}.${createHmac("sha256", secret).update(`${claims} ${caller.name}`).digest("base64url")}`

      const recent = new BoundedMap<string, { session: Session; owner: string; trustedUntil: number }>(
        maxRemembered,
      )

      yield* replicas.subscribe("session_ended", (id) => recent.delete(id))

      const verify = Effect.fnUntraced(function* (caller: Caller, id: string, now: number) {
        const [version = "", expiry = "", nonce = ""] = id.split(".")
        const given = Buffer.from(id)
        const expected = Buffer.from(signed(caller, `${version}.${expiry}.${nonce}`))
        if (given.length !== expected.length || !timingSafeEqual(given, expected)) return undefined
        if (now >= Number(expiry) || (yield* ended.get(id)) !== undefined) return undefined
        const session = { id, version }
        recent.set(id, {
          session,
          owner: caller.name,
          trustedUntil: Math.min(now + trustedForMs, Number(expiry)),
        })
        return session
      })

      return {
        issue: (caller, version) => {
          const expiry = clock.currentTimeMillisUnsafe() + Duration.toMillis(lifetime)
          return signed(caller, `${version}.${expiry}.${randomBytes(12).toString("base64url")}`)
        },
        find: (caller, id) =>
          Effect.suspend(() => {
            const now = clock.currentTimeMillisUnsafe()
            const seen = recent.get(id)
            return seen?.owner === caller.name && now < seen.trustedUntil
              ? Effect.succeed(seen.session)
              : verify(caller, id, now)
          }),
        activeCount: () =>
          [...recent.values()].filter((seen) => seen.trustedUntil > clock.currentTimeMillisUnsafe() - 300_000)
            .length,
        end: ({ id }) =>
          Effect.flatMap(ended.put(id, true), () => {
            recent.delete(id)
            return replicas.publish("session_ended", id)
          }),
      }
    }),
  )
}
