// Finds who sent an HTTP request, by its API key or OAuth token.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import { Authenticator, type Credentials, parseAuthorization } from "../access/Authenticator.ts"
import { RateLimit } from "../access/RateLimit.ts"
import { operatorName } from "../access/Scopes.ts"
import { Settings } from "../config/Settings.ts"
import { BoundedMap } from "../lib/BoundedMap.ts"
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

const lockedOut = (waitMs: number) => tooMany("Too many wrong keys came from this address.", waitMs)

const maxAddresses = 10_000
const addressOf = (request: HttpServerRequest) => Option.getOrElse(request.remoteAddress, () => "")

export const makeLogin = Effect.gen(function* () {
  const { operator_key } = yield* Settings
  const authenticator = yield* Authenticator
  const oauth = Option.getOrUndefined(yield* Effect.serviceOption(OAuth))
  const operatorKeyLooksLikeToken = operator_key && isToken({ secret: Redacted.value(operator_key) })
  const rateLimit = yield* RateLimit
  const clock = yield* Clock.Clock
  /** Addresses that are over their limit of wrong keys, until when; and those that knew the operator key before. */
  const lockedUntil = new BoundedMap<string, number>(maxAddresses)
  const operatorAddresses = new BoundedMap<string, true>(maxAddresses)

  const failedLogin = (address: string, wrong: HttpServerResponse) =>
    Effect.map(rateLimit.takeFailedLogin(address), (waitMs) => {
      if (waitMs === 0) return wrong
      lockedUntil.set(address, clock.currentTimeMillisUnsafe() + waitMs)
      return lockedOut(waitMs)
    })

  // API keys can't be guessed, so they work from a locked address, which may be a proxy that all
  // clients share. The operator key is a person's choice, so a guess at it must not be confirmed.
  const operatorAllowed = (address: string) => {
    if (operatorAddresses.has(address)) return true
    if ((lockedUntil.get(address) ?? 0) > clock.currentTimeMillisUnsafe()) return false
    operatorAddresses.set(address, true)
    return true
  }

  const asKey = (request: HttpServerRequest, credentials: Credentials, wrong: HttpServerResponse): Login =>
    Effect.flatMap(authenticator.authenticate(credentials), (caller): Login => {
      if (caller === undefined) return failedLogin(addressOf(request), wrong)
      if (caller.name === operatorName && !operatorAllowed(addressOf(request)))
        return Effect.succeed(lockedOut(1000))
      return Effect.succeed(caller.scopes.size === 0 ? noScope : caller)
    })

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
