// Checks a token once, then remembers its Caller until it expires or the issuer's keys change.
import { hash } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { JWTClaimValidationFailed, JWTExpired, JOSEAlgNotAllowed } from "jose/errors"
import { jwtVerify } from "jose/jwt/verify"
import type { OAuthSettings } from "../../config/oauth.ts"
import { BoundedMap } from "../../lib/BoundedMap.ts"
import type { Caller, Standing } from "../../toolkit/Caller.ts"
import * as ended from "../accessEnded.ts"
import { Scopes } from "../Scopes.ts"
import { callerOf } from "./claims.ts"
import { makeSigningKeys, type SigningKeys } from "./signingKeys.ts"

/** The message goes into a header, so it never quotes the token. */
class InvalidToken extends Data.TaggedError("InvalidToken")<{
  readonly message: string
  /** Whether newer keys could make the token valid. */
  readonly keyMayBeNew?: boolean
}> {}

const maxTokens = 10_000

// With its prefix, the name must fit the 256 characters of an agent's.
const isIdentified = Schema.is(
  Schema.Struct({ sub: Schema.String.check(Schema.isPattern(/^[^\p{C}]{1,250}$/u)), exp: Schema.Finite }),
)

const explain = (error: unknown) => {
  if (error instanceof JWTExpired) return new InvalidToken({ message: "The token has expired." })
  if (error instanceof JWTClaimValidationFailed)
    return new InvalidToken({ message: `The token's ${error.claim} claim is missing or not accepted.` })
  if (error instanceof JOSEAlgNotAllowed)
    return new InvalidToken({ message: "The token's algorithm is not in oauth.algorithms." })
  return new InvalidToken({ message: "The token is not signed by a key of the issuer.", keyMayBeNew: true })
}

export const makeVerifier = Effect.fnUntraced(function* (
  settings: OAuthSettings,
  issuer: string,
  audience: string,
  ownerTag = "",
) {
  const rights = yield* Scopes
  const clock = yield* Clock.Clock
  const signingKeys = yield* makeSigningKeys(issuer, settings.jwks_url)
  const verified = new BoundedMap<string, Caller>(maxTokens)

  const checkWith = (token: string, keys: SigningKeys) =>
    Effect.tryPromise({
      try: () =>
        jwtVerify(token, keys, {
          issuer,
          audience,
          algorithms: [...settings.algorithms],
          requiredClaims: ["exp", "sub"],
          clockTolerance: settings.clock_skew_seconds,
          currentDate: new Date(clock.currentTimeMillisUnsafe()),
        }),
      catch: explain,
    }).pipe(Effect.map(({ payload }) => ({ payload, keys })))

  const standingOf = (token: string, until: number, firstKeys: SigningKeys): Standing => {
    let checkedWith = firstKeys
    const isExpired = () => clock.currentTimeMillisUnsafe() >= until
    const confirm = Effect.gen(function* () {
      if (isExpired()) return yield* ended.tokenExpired
      const keys = yield* Effect.mapError(signingKeys.current, () => ended.unconfirmed)
      yield* Effect.mapError(checkWith(token, keys), () =>
        isExpired() ? ended.tokenExpired : ended.tokenWithdrawn,
      )
      checkedWith = keys
    })
    return { isTrusted: () => !isExpired() && signingKeys.recent() === checkedWith, confirm }
  }

  const verify = Effect.fnUntraced(function* (token: string, id: string) {
    const { payload, keys } = yield* checkWith(token, yield* signingKeys.current).pipe(
      Effect.catch((error) =>
        error.keyMayBeNew
          ? Effect.flatMap(signingKeys.latest, (newer) => checkWith(token, newer))
          : Effect.fail(error),
      ),
    )
    if (payload["cnf"] !== undefined)
      return yield* new InvalidToken({
        message: "The token is bound to a client's key, and only bearer tokens are accepted.",
      })
    if (!isIdentified(payload))
      return yield* new InvalidToken({
        message: "The token's sub claim must be 1 to 250 printable characters.",
      })
    // Requests that arrived together share the first one's Caller, by which the catalog caches its views.
    return verified.getOrSet(id, () => ({
      ...callerOf(settings, rights, ownerTag, payload.sub, payload),
      standing: standingOf(token, (payload.exp + settings.clock_skew_seconds) * 1000, keys),
    }))
  })

  return (token: string) =>
    Effect.suspend(() => {
      const id = hash("sha256", token, "base64")
      const known = verified.get(id)
      if (known?.standing?.isTrusted()) return Effect.succeed(known)
      verified.delete(id)
      return verify(token, id)
    })
})
