// Finds who sent an HTTP request, by its API key or OAuth token.
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import {
  Authenticator,
  type Credentials,
  type LoginRefused,
  parseAuthorization,
} from "../access/Authenticator.ts"
import { Settings } from "../config/Settings.ts"
import type { StoreError } from "../store/StoreError.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { isToken, OAuth } from "./OAuth.ts"
import { refusal, tooMany } from "./refusal.ts"

/** The caller, or the refusal to send. */
type Login = Effect.Effect<Caller | HttpServerResponse, StoreError>

const unauthorized = (message: string) =>
  refusal(401, "UNAUTHORIZED", message, { "www-authenticate": 'Bearer realm="mqdesk"' })

const noKey = unauthorized(
  "Send an API key as `Authorization: Bearer <api_secret>`. The first start saves one in admin.key in the data folder.",
)
const wrongKey = unauthorized("The API key is wrong or was revoked. `mqdesk keys create NAME` makes one.")
const noScope = refusal(403, "FORBIDDEN", "This key has no scope. Ask an operator for one that has.")

const expiredKey = unauthorized("The API key has expired. `mqdesk keys rotate NAME --expires 90d` renews it.")

const refusalFor = ({ reason, retryAfterMs = 0 }: LoginRefused, wrong: HttpServerResponse) => {
  if (reason === "throttled") return tooMany("Too many wrong keys came from this address.", retryAfterMs)
  return reason === "expired" ? expiredKey : wrong
}

export const makeLogin = Effect.gen(function* () {
  const { operator_key } = yield* Settings
  const authenticator = yield* Authenticator
  const oauth = Option.getOrUndefined(yield* Effect.serviceOption(OAuth))
  const operatorKeyLooksLikeToken = operator_key && isToken({ secret: Redacted.value(operator_key) })

  const asKey = (request: HttpServerRequest, credentials: Credentials, wrong: HttpServerResponse): Login =>
    Effect.matchEffect(
      authenticator.authenticate(credentials, Option.getOrUndefined(request.remoteAddress)),
      {
        onSuccess: (caller): Login => Effect.succeed(caller.scopes.size === 0 ? noScope : caller),
        onFailure: (error): Login =>
          error._tag === "LoginRefused" ? Effect.succeed(refusalFor(error, wrong)) : Effect.fail(error),
      },
    )

  return (request: HttpServerRequest): Login => {
    const credentials = parseAuthorization(request.headers.authorization)
    if (credentials === undefined) return Effect.succeed(oauth?.noCredentials ?? noKey)
    if (oauth === undefined || !isToken(credentials))
      return asKey(request, credentials, oauth?.wrongCredentials ?? wrongKey)
    // A refused token may be a guess at an operator key of that shape, and then counts as one.
    return Effect.catch(oauth.admit(credentials.secret), (refused) =>
      operatorKeyLooksLikeToken ? asKey(request, credentials, refused) : Effect.succeed(refused),
    )
  }
})
