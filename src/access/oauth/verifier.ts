// Checks a token once, then remembers its Caller until it expires.
import { hash } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { JWTClaimValidationFailed, JWTExpired, JOSEAlgNotAllowed } from "jose/errors"
import { jwtVerify, type JWTVerifyGetKey } from "jose/jwt/verify"
import type { OAuthSettings } from "../../config/oauth.ts"
import { BoundedMap } from "../../lib/BoundedMap.ts"
import type { Caller } from "../../toolkit/Caller.ts"
import { Scopes } from "../Scopes.ts"
import { callerOf } from "./claims.ts"
import { makeSigningKeys } from "./signingKeys.ts"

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
) {
  const { declared } = yield* Scopes
  const clock = yield* Clock.Clock
  const signingKeys = yield* makeSigningKeys(issuer, settings.jwks_url)
  const verified = new BoundedMap<string, { readonly caller: Caller; readonly until: number }>(maxTokens)

  const checkWith = (token: string, keys: JWTVerifyGetKey) =>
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
    })

  const verify = Effect.fnUntraced(function* (token: string, id: string) {
    const { payload } = yield* checkWith(token, yield* signingKeys.current).pipe(
      Effect.catch((error) =>
        error.keyMayBeNew
          ? Effect.flatMap(signingKeys.latest, (keys) => checkWith(token, keys))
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
    const entry = verified.get(id) ?? {
      caller: callerOf(settings, declared, payload.sub, payload),
      until: (payload.exp + settings.clock_skew_seconds) * 1000,
    }
    verified.set(id, entry)
    return entry.caller
  })

  return (token: string) =>
    Effect.suspend(() => {
      const id = hash("sha256", token, "base64")
      const known = verified.get(id)
      if (known !== undefined && clock.currentTimeMillisUnsafe() < known.until)
        return Effect.succeed(known.caller)
      verified.delete(id)
      return verify(token, id)
    })
})
