import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import { Authenticator, type Credentials, parseAuthorization } from "../access/Authenticator.ts"
import { type Caller, operator } from "../toolkit/Caller.ts"
import { RateLimit } from "../access/RateLimit.ts"
import { Settings } from "../config/Settings.ts"
import { quote } from "../lib/schema/nearest.ts"
import type { StoreError } from "../store/StoreError.ts"
import { isToken, OAuth } from "./OAuth.ts"
import { originRules } from "./origins.ts"
import { refusal, tooMany } from "./refusal.ts"

type Response = HttpServerResponse.HttpServerResponse

const unauthorized = (message: string) =>
  refusal(401, "UNAUTHORIZED", message, { "www-authenticate": 'Bearer realm="mqdesk"' })

const noKey = unauthorized(
  "Send an API key as `Authorization: Bearer <api_secret>`. The first start saves one in admin.key in the data folder.",
)
const wrongKey = unauthorized("The API key is wrong or was revoked. `mqdesk keys create NAME` makes one.")
const noScope = refusal(403, "FORBIDDEN", "This key has no scope. Ask an operator for one that has.")

const lockedOut = (waitMs: number) => tooMany("Too many wrong keys came from this address.", waitMs)

const mostAddresses = 10_000
const addressOf = (request: HttpServerRequest) => Option.getOrElse(request.remoteAddress, () => "")

const preflight = (request: HttpServerRequest) =>
  HttpServerResponse.empty({
    headers: {
      "access-control-allow-methods": "GET, POST, PUT, DELETE",
      "access-control-allow-headers": request.headers["access-control-request-headers"] ?? "",
    },
  })

/** What every request to a protected route passes first: Host, Origin, then its key. */
export class Gate extends Context.Service<
  Gate,
  {
    readonly admit: <E, R>(
      handle: (request: HttpServerRequest, caller: Caller) => Effect.Effect<Response, E, R>,
    ) => Effect.Effect<Response, E | StoreError, R | HttpServerRequest>
  }
>()("mqdesk/http/Gate") {
  static readonly layer = Layer.effect(
    Gate,
    Effect.gen(function* () {
      const { http, operator_key } = yield* Settings
      const rules = originRules(http)
      const authenticator = yield* Authenticator
      const oauth = Option.getOrUndefined(yield* Effect.serviceOption(OAuth))
      const operatorKeyLooksLikeToken = operator_key && isToken({ secret: Redacted.value(operator_key) })

      const rateLimit = yield* RateLimit
      const clock = yield* Clock.Clock
      /** Addresses that are over their limit of wrong keys, until when; and those that knew the operator key before. */
      const lockedUntil = new Map<string, number>()
      const operatorAddresses = new Set<string>()

      const failedLogin = (request: HttpServerRequest, wrong: Response) =>
        Effect.map(rateLimit.takeFailedLogin(addressOf(request)), (waitMs) => {
          if (waitMs === 0) return wrong
          if (lockedUntil.size >= mostAddresses) lockedUntil.clear()
          lockedUntil.set(addressOf(request), clock.currentTimeMillisUnsafe() + waitMs)
          return lockedOut(waitMs)
        })

      // API keys can't be guessed, so they work from a locked address, which may be a proxy that all
      // clients share. The operator key is a person's choice, so a guess at it must not be confirmed.
      const operatorAllowed = (request: HttpServerRequest) => {
        const address = addressOf(request)
        if (operatorAddresses.has(address)) return true
        if ((lockedUntil.get(address) ?? 0) > clock.currentTimeMillisUnsafe()) return false
        if (operatorAddresses.size < mostAddresses) operatorAddresses.add(address)
        return true
      }

      const admit = <E, R>(
        handle: (request: HttpServerRequest, caller: Caller) => Effect.Effect<Response, E, R>,
      ) => {
        const asKey = (
          request: HttpServerRequest,
          credentials: Credentials,
          wrong: Response,
        ): Effect.Effect<Response, E | StoreError, R> =>
          Effect.flatMap(authenticator.authenticate(credentials), (caller) => {
            if (caller === undefined) return failedLogin(request, wrong)
            if (caller === operator && !operatorAllowed(request)) return Effect.succeed(lockedOut(1000))
            return caller.scopes.size === 0 ? Effect.succeed(noScope) : handle(request, caller)
          })

        const withKey = (request: HttpServerRequest): Effect.Effect<Response, E | StoreError, R> => {
          const credentials = parseAuthorization(request.headers.authorization)
          if (credentials === undefined) return Effect.succeed(oauth?.noCredentials ?? noKey)
          if (oauth === undefined || !isToken(credentials))
            return asKey(request, credentials, oauth?.wrongCredentials ?? wrongKey)
          return Effect.matchEffect(oauth.admit(credentials.secret), {
            // A refused token may then be a guess at the operator key, and counts as one.
            onFailure: (refused) =>
              operatorKeyLooksLikeToken ? asKey(request, credentials, refused) : Effect.succeed(refused),
            onSuccess: (caller) => handle(request, caller),
          })
        }

        return HttpServerRequest.use((request) => {
          const { host, origin } = request.headers
          if (!rules.allowsHost(host)) {
            return Effect.succeed(
              refusal(403, "FORBIDDEN", `The host ${quote(host ?? "")} is not in http.allowed_hosts.`),
            )
          }
          if (origin === undefined) return withKey(request)
          if (!rules.allowsOrigin(origin, host)) {
            return Effect.succeed(
              refusal(403, "FORBIDDEN", `The origin ${quote(origin)} is not in http.allowed_origins.`),
            )
          }
          return Effect.map(
            request.method === "OPTIONS" ? Effect.succeed(preflight(request)) : withKey(request),
            HttpServerResponse.setHeaders({
              "access-control-allow-origin": origin,
              "access-control-expose-headers": "mcp-session-id, www-authenticate",
              vary: "origin",
            }),
          )
        })
      }

      return { admit }
    }),
  )
}
