// A `sub` names someone only within its issuer, so what a token owns goes by both.
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Buckets } from "../../store/Buckets.ts"

/** The tag of an issuer's owners. The first issuer's have none, as in 0.1.0, which stored no issuer. */
export const ownerTagOf = Effect.fnUntraced(function* (issuer: string) {
  // If the first issuer's name is lost, no issuer gets what its subjects owned.
  const issuers = yield* (yield* Buckets).open("oauth_issuers", Schema.String, { ifUnreadable: () => "" })
  yield* issuers.create("first", issuer)
  const isFirst = (yield* issuers.get("first"))?.value === issuer
  return isFirst ? "" : `${hash("sha256", issuer).slice(0, 16)}/`
})
