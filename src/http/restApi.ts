// /api/v5 over HTTP. A request runs its route's tool through the call pipeline, so rights, limits and
// audit can't differ between the two.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as HttpApiSwagger from "effect/http-api/HttpApiSwagger"
import * as OpenApi from "effect/http-api/OpenApi"
import * as FindMyWay from "effect/http/FindMyWay"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { Settings } from "../config/Settings.ts"
import { countedBytes } from "../runtime/UnreadReplies.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { isReachable } from "../toolkit/Confinement.ts"
import { addPublicRoute, entrance } from "../toolkit/Http.ts"
import { Pipeline } from "../toolkit/Pipeline.ts"
import { type Answer, apiPrefix } from "../toolkit/rest/Operation.ts"
import { apiOf, RestApi } from "../toolkit/rest/RestApi.ts"
import type { Route } from "../toolkit/rest/Route.ts"
import { toolName } from "../toolkit/rest/toolName.ts"
import type { Output } from "../toolkit/Tool.ts"
import type { ErrorCode, ToolError } from "../toolkit/ToolError.ts"
import { readBody } from "./body.ts"
import { refusal } from "./refusal.ts"
import { textUntilSent } from "./sent.ts"

const statuses: Partial<Record<ErrorCode, readonly [number, string]>> = {
  invalid_arguments: [400, "BAD_REQUEST"],
  permission_denied: [403, "FORBIDDEN"],
  not_found: [404, "NOT_FOUND"],
  conflict: [409, "ALREADY_EXISTS"],
  output_too_large: [400, "BAD_REQUEST"],
  rate_limited: [429, "TOO_MANY_REQUESTS"],
  backend_error: [503, "SERVICE_UNAVAILABLE"],
  backend_timeout: [504, "TIMEOUT"],
}

const toRefusal = (error: ToolError) => {
  const [status, code] = statuses[error.code] ?? [500, "INTERNAL_ERROR"]
  if (error.status === 401 && error.apiCode === undefined) return refusal(401, "UNAUTHORIZED", error.message)
  const retry =
    error.retryAfterMs === undefined ? {} : { "retry-after": String(Math.ceil(error.retryAfterMs / 1000)) }
  return refusal(error.status ?? status, error.apiCode ?? code, error.message, retry)
}

const toResponse = (request: HttpServerRequest, { status, type, text, warning }: Answer) => {
  if (text === "")
    return HttpServerResponse.empty({ status, headers: warning ? { "mqdesk-warning": warning } : undefined })
  const options = { status, contentType: type === "json" ? "application/json" : "text/plain; charset=utf-8" }
  return countedBytes(text) === 0
    ? HttpServerResponse.text(text, options)
    : textUntilSent(request, text, options)
}

const noRoute = refusal(404, "NOT_FOUND", "This broker has no such route. /api-docs lists the routes.")

const routerOf = memoize((routes: ReadonlyArray<Route<unknown>>) => {
  // A topic may be 65,535 bytes, each of them percent-encoded.
  const router = FindMyWay.make<{ route: Route<unknown>; tool: string }>({
    maxParamLength: 200_000,
    caseSensitive: true,
    ignoreDuplicateSlashes: false,
    ignoreTrailingSlash: false,
  })
  for (const route of routes)
    router.on(route.method, `${apiPrefix}${route.endpoint.path}`, { route, tool: toolName(route) })
  return router
})

const documentOf = memoize((routes: ReadonlyArray<Route<unknown>>) =>
  HttpServerResponse.jsonUnsafe(OpenApi.fromApi(apiOf(routes))),
)

// People type their keys into the page, so it may neither call another site nor be framed by one.
const pagePolicy = "default-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"

/** Swagger UI, with its script inline. */
const page = Effect.fnUntraced(function* (routes: ReadonlyArray<Route<unknown>>) {
  const router = yield* HttpRouter.make
  // In a context of its own, or the page would be put behind the gate.
  yield* Effect.setContext(
    Effect.scoped(Layer.build(Layer.fresh(HttpApiSwagger.layer(apiOf(routes), { path: "/api-docs" })))),
    Context.make(HttpRouter.HttpRouter, router),
  )
  const response = yield* Effect.orDie(router.asHttpEffect())
  return HttpServerResponse.setHeader(response, "content-security-policy", pagePolicy)
})

const outsideRights = ({ method, policy, touches }: Route<unknown>, caller: Caller) => {
  const needs = `This route needs the scope ${policy.scope}${method === "GET" ? "" : " and a role other than viewer"}.`
  return refusal(
    403,
    "FORBIDDEN",
    isReachable(touches, caller) ? needs : "This route is outside what --allow gives this key.",
  )
}

/** A route's tool always gives one. */
const answerOf = (output: Output) => output.answer as Answer

const allToolsets = { toolsets: "all" }

export const layer = HttpRouter.use(
  Effect.fnUntraced(function* (router) {
    const { limits } = yield* Settings
    const restApi = yield* RestApi
    const pipeline = yield* Pipeline

    const handle = Effect.fnUntraced(function* (request: HttpServerRequest, caller: Caller) {
      const found = routerOf(restApi.routes()).find(request.method, request.url)
      if (found === undefined) return noRoute
      const { route, tool } = found.handler
      const body = yield* readBody(request, caller, limits.request_bytes)
      if (typeof body !== "string") return body
      const hasQuery = Object.keys(found.searchParams).length > 0
      const args = {
        ...found.params,
        ...(hasQuery && { query: { ...found.searchParams } }),
        ...(body !== "" && { body }),
      }
      const client = {
        caller,
        sessionId: undefined,
        options: allToolsets,
        address: Option.getOrUndefined(request.remoteAddress),
      }
      const call = { client, id: "", from: "rest_api" as const, progress: () => Effect.void }
      return yield* Effect.match(pipeline.callTool(call, tool, args, answerOf), {
        onSuccess: (answer) => toResponse(request, answer),
        onFailure: (error) =>
          error._tag === "UnknownTool" ? outsideRights(route, caller) : toRefusal(error),
      })
    })

    yield* router.add("*", `${apiPrefix}/*`, entrance(handle))
    // These two hold no data, and a browser can't send a key with a page request.
    yield* addPublicRoute(
      "GET",
      "/api-docs/swagger.json",
      Effect.sync(() => documentOf(restApi.routes())),
    )
    yield* addPublicRoute(
      "GET",
      "/api-docs",
      Effect.suspend(() => page(restApi.routes())),
    )
  }),
)
