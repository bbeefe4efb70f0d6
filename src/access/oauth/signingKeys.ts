// The issuer's public keys. Whatever tokens arrive, and up or down, the issuer is asked at a bounded rate.
import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { createLocalJWKSet } from "jose/jwks/local"
import { SecureUrl } from "../../config/oauth.ts"

export class KeysUnavailable extends Data.TaggedError("KeysUnavailable")<{ readonly message: string }> {}

export const refetchAfterMs = 10_000
const freshForMs = 5 * 60_000
const usableInOutageMs = 60 * 60_000

const KeySet = Schema.Struct({
  keys: Schema.Array(Schema.Record(Schema.String, Schema.Unknown)).check(Schema.isMinLength(1)),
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

export const makeSigningKeys = Effect.fnUntraced(function* (issuer: string, jwksUrl: string | undefined) {
  const clock = yield* Clock.Clock
  const msSince = (at: number) => clock.currentTimeMillisUnsafe() - at
  let held: { readonly at: number; readonly keys: ReturnType<typeof createLocalJWKSet> } | undefined

  const download = (jwksUrl === undefined ? discover(issuer) : Effect.succeed(jwksUrl)).pipe(
    Effect.flatMap((url) => getJson(url, KeySet)),
    Effect.map((set) => {
      held = { at: clock.currentTimeMillisUnsafe(), keys: createLocalJWKSet({ keys: [...set.keys] }) }
      return held.keys
    }),
    Effect.tapError((error) =>
      Effect.logError(`the OAuth issuer's keys can't be read from ${error.message}`),
    ),
  )

  /** The outcome of a recent download, failed or not. A client that hangs up doesn't get to start another. */
  const latest = Effect.uninterruptible(yield* Effect.cachedWithTTL(download, refetchAfterMs))

  const heldWithin = (ms: number) =>
    held !== undefined && msSince(held.at) < ms ? Effect.succeed(held.keys) : undefined

  const current = Effect.suspend(
    () =>
      heldWithin(freshForMs) ??
      Effect.catch(latest, (error) => heldWithin(usableInOutageMs) ?? Effect.fail(error)),
  )

  return { current, latest }
})
