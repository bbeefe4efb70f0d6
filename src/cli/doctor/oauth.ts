import * as Effect from "effect/Effect"
import { KeysUnavailable, readKeySet } from "../../access/oauth/signingKeys.ts"
import * as Check from "../../toolkit/Check.ts"

export const checkIssuer = (issuer: string, jwksUrl: string | undefined) =>
  Check.make(
    "oauth",
    "Check oauth.issuer, which must match the issuer's metadata exactly, and oauth.jwks_url if it is set.",
    readKeySet(issuer, jwksUrl).pipe(
      Effect.mapError(({ message }) => ({ message: `the issuer's keys can't be read from ${message}` })),
      Effect.filterOrFail(
        ({ keys }) => keys.length > 0,
        () => new KeysUnavailable({ message: `${issuer} publishes no signing key` }),
      ),
      Effect.as(`${issuer} publishes its signing keys`),
    ),
  )
