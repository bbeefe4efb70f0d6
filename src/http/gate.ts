// The router's middleware. A request to any route that is not public passes it first: Host, Origin, then its key.
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import type { unhandled } from "effect/Types"
import { Settings } from "../config/Settings.ts"
import { quote } from "../lib/schema/nearest.ts"
import { StoreError } from "../store/StoreError.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { admitsConfinedKeys, CurrentCaller } from "../toolkit/Http.ts"
import { makeLogin } from "./login.ts"
import { originRules } from "./origins.ts"
import { refusal, storeUnavailable } from "./refusal.ts"

type Handler<E, R> = Effect.Effect<HttpServerResponse.HttpServerResponse, E | unhandled, R>

const forbidden = (message: string) => Effect.succeed(refusal(403, "FORBIDDEN", message))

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

const make = Effect.gen(function* () {
  const rules = originRules((yield* Settings).http)
  const login = yield* makeLogin

  return (route: Handler<StoreError, CurrentCaller>): Handler<never, HttpServerRequest> => {
    const isOpenToConfined = admitsConfinedKeys(route)
    const admit = (caller: Caller) =>
      caller.allow === undefined || isOpenToConfined
        ? Effect.provideService(route, CurrentCaller, caller)
        : forbidden("This route is closed to keys that are confined with --allow.")

    const withKey = (request: HttpServerRequest): Handler<never, never> =>
      Effect.flatMap(login(request), (outcome): Handler<StoreError, never> =>
        HttpServerResponse.isHttpServerResponse(outcome) ? Effect.succeed(outcome) : admit(outcome),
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
