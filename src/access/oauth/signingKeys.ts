// The issuer's public keys. Whatever tokens arrive, and up or down, the issuer is asked at a bounded rate.
import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Schema from "effect/Schema"
import { createLocalJWKSet } from "jose/jwks/local"
import { SecureUrl } from "../../config/oauth.ts"

export class KeysUnavailable extends Data.TaggedError("KeysUnavailable")<{ readonly message: string }> {}

export const refetchAfterMs = 10_000
const freshForMs = 60_000
const usableInOutageMs = 60 * 60_000

export type SigningKeys = ReturnType<typeof createLocalJWKSet>

const KeySet = Schema.Struct({
  keys: Schema.Array(Schema.Record(Schema.String, Schema.Unknown)),
})

const reasonOf = (error: unknown): string =>
  error instanceof Error ? (error.cause instanceof Error ? error.cause : error).message : String(error)

const getJson = <A>(url: string, schema: Schema.Decoder<A>) =>
  Effect.tryPromise(async (signal) => {
    // A redirect could lead off HTTPS.
    const response = await fetch(url, { signal, redirect: "manual", headers: { accept: "application/json" } })
    if (response.ok) return response.json()
    await response.body?.cancel()
    throw new Error(`HTTP ${response.status}`)
  }).pipe(
    Effect.timeout("3 seconds"),
    Effect.flatMap(Schema.decodeUnknownEffect(schema)),
    Effect.mapError((error) => new KeysUnavailable({ message: `${url}: ${reasonOf(error.cause ?? error)}` })),
  )

/** Finds the keys' URL by RFC 8414, or else by OpenID Connect Discovery. */
const discover = (issuer: string) => {
  const { origin, pathname } = new URL(issuer)
  const path = pathname.replace(/\/$/, "")
  const Metadata = Schema.Struct({
    issuer: Schema.Literal(issuer),
    jwks_uri: origin.startsWith("https:") ? SecureUrl.check(Schema.isPattern(/^https:/)) : SecureUrl,
  })
  return getJson(`${origin}/.well-known/oauth-authorization-server${path}`, Metadata).pipe(
    Effect.catch(() => getJson(`${origin}${path}/.well-known/openid-configuration`, Metadata)),
    Effect.map((metadata) => metadata.jwks_uri),
  )
}

export const readKeySet = (issuer: string, jwksUrl: string | undefined) =>
  Effect.flatMap(jwksUrl === undefined ? discover(issuer) : Effect.succeed(jwksUrl), (url) =>
    getJson(url, KeySet),
  )

export const makeSigningKeys = Effect.fnUntraced(function* (issuer: string, jwksUrl: string | undefined) {
  const clock = yield* Clock.Clock
  const msSince = (at: number) => clock.currentTimeMillisUnsafe() - at
  let held: { readonly at: number; readonly text: string; readonly keys: SigningKeys } | undefined
  let attempt = { at: -Infinity, hasFailed: false }

  const download = readKeySet(issuer, jwksUrl).pipe(
    Effect.map((set) => {
      const text = JSON.stringify(set)
      // An unchanged set stays the same object, so that no token is checked again.
      const keys = held?.text === text ? held.keys : createLocalJWKSet({ keys: [...set.keys] })
      held = { at: clock.currentTimeMillisUnsafe(), text, keys }
      return keys
    }),
    Effect.tapError((error) =>
      Effect.logError(`the OAuth issuer's keys can't be read from ${error.message}`),
    ),
    Effect.onExit((exit) =>
      Effect.sync(() => {
        attempt = { at: clock.currentTimeMillisUnsafe(), hasFailed: exit._tag === "Failure" }
      }),
    ),
  )

  /** The outcome of a recent download, failed or not. A client that hangs up doesn't get to start another. */
  const latest = Effect.uninterruptible(yield* Effect.cachedWithTTL(download, refetchAfterMs))
  const inBackground = yield* FiberHandle.makeRuntime<never>()

  const heldWithin = (ms: number) => (held !== undefined && msSince(held.at) < ms ? held.keys : undefined)

  /** The keys, if they can be used without waiting. While they are in use, they are read again in the background. */
  const recent = () => {
    const keys = heldWithin(attempt.hasFailed ? usableInOutageMs : freshForMs)
    if (keys !== undefined && msSince(attempt.at) >= refetchAfterMs)
      inBackground(Effect.ignore(latest), { onlyIfMissing: true })
    return keys
  }

  const current = Effect.suspend(() => {
    const keys = recent()
    if (keys !== undefined) return Effect.succeed(keys)
    return Effect.catch(latest, (error) => {
      const old = heldWithin(usableInOutageMs)
      return old ? Effect.succeed(old) : Effect.fail(error)
    })
  })

  return { recent, current, latest }
})
