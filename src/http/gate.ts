// The router's middleware. A request to any route that is not public passes it first: Host, Origin, then its key.
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type { unhandled } from "effect/Types"
import { Settings } from "../config/Settings.ts"
import { quote } from "../lib/schema/nearest.ts"
import { StoreError } from "../store/StoreError.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { CurrentCaller, entranceOf } from "../toolkit/Http.ts"
import { makeLogin } from "./login.ts"
import { originRules } from "./origins.ts"
import { refusal, storeUnavailable } from "./refusal.ts"

type Handler<E, R> = Effect.Effect<HttpServerResponse.HttpServerResponse, E | unhandled, R>

const forbidden = (message: string) => Effect.succeed(refusal(403, "FORBIDDEN", message))

const onlyReads = refusal(
  405,
  "METHOD_NOT_ALLOWED",
  "Only a route that goes through the pipeline may take this method.",
  { allow: "GET, HEAD" },
)

const preflight = (request: HttpServerRequest) =>
  HttpServerResponse.empty({
    headers: {
      "access-control-allow-methods": "GET, POST, PUT, DELETE",
      "access-control-allow-headers": request.headers["access-control-request-headers"] ?? "",
    },
  })

const allowOrigin = (origin: string) =>
  HttpServerResponse.setHeaders({
    "access-control-allow-origin": origin,
    "access-control-expose-headers": "mcp-session-id, www-authenticate",
    vary: "origin",
  })

/** A route that bypasses the pipeline is neither confined nor audited, so it may only show things. */
const admitToPage = (
  page: Handler<StoreError, CurrentCaller>,
  { method }: HttpServerRequest,
  caller: Caller,
): Handler<StoreError, never> => {
  if (caller.allow !== undefined)
    return forbidden("This route is closed to keys that are confined with --allow.")
  if (method !== "GET" && method !== "HEAD") return Effect.succeed(onlyReads)
  return Effect.tapDefect(Effect.provideService(page, CurrentCaller, caller), (defect) =>
    Effect.logError("a route failed unexpectedly", Cause.die(defect)),
  )
}

const make = Effect.gen(function* () {
  const rules = originRules((yield* Settings).http)
  const login = yield* makeLogin

  return (route: Handler<StoreError, CurrentCaller>): Handler<never, HttpServerRequest> => {
    const admit = entranceOf(route) ?? ((request, caller) => admitToPage(route, request, caller))

    const withKey = (request: HttpServerRequest): Handler<never, never> =>
      Effect.flatMap(login(request), (outcome): Handler<StoreError, never> =>
        HttpServerResponse.isHttpServerResponse(outcome) ? Effect.succeed(outcome) : admit(request, outcome),
      ).pipe(Effect.catchIf((error) => error instanceof StoreError, storeUnavailable))

    return HttpServerRequest.use((request) => {
      const { host, origin } = request.headers
      if (!rules.allowsHost(host))
        return forbidden(`The host ${quote(host ?? "")} is not in http.allowed_hosts.`)
      if (origin === undefined) return withKey(request)
      if (!rules.allowsOrigin(origin, host))
        return forbidden(`The origin ${quote(origin)} is not in http.allowed_origins.`)
      const response = request.method === "OPTIONS" ? Effect.succeed(preflight(request)) : withKey(request)
      return Effect.map(response, allowOrigin(origin))
    })
  }
})

export const layer = HttpRouter.middleware<{ provides: CurrentCaller; handles: StoreError }>()(make).layer
