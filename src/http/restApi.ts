// /api/v5 over HTTP. A request runs its route's tool through the call pipeline, so rights, limits and
// audit can't differ between the two.
import * as Effect from "effect/Effect"
import * as HttpApiSwagger from "effect/http-api/HttpApiSwagger"
import * as OpenApi from "effect/http-api/OpenApi"
import * as FindMyWay from "effect/http/FindMyWay"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import { memoize } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type { Caller } from "../toolkit/Caller.ts"
import { Pipeline } from "../runtime/Pipeline.ts"
import type { ErrorCode, ToolError } from "../toolkit/ToolError.ts"
import { Settings } from "../config/Settings.ts"
import { readBody } from "./body.ts"
import { Gate } from "./Gate.ts"
import { refusal, storeUnavailable } from "./refusal.ts"
import { apiOf, Management } from "../toolkit/rest/RestApi.ts"
import { type Answer, apiPrefix } from "../toolkit/rest/Operation.ts"
import { scopeOf, toolName } from "../plugins/mqtt/rest/policy.ts"
import type { Route } from "../toolkit/rest/Route.ts"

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
  const retry =
    error.retryAfterMs === undefined ? {} : { "retry-after": String(Math.ceil(error.retryAfterMs / 1000)) }
  return refusal(error.status ?? status, error.apiCode ?? code, error.message, retry)
}

const toResponse = ({ status, type, text }: Answer) =>
  text === ""
    ? HttpServerResponse.empty({ status })
    : HttpServerResponse.text(text, {
        status,
        contentType: type === "json" ? "application/json" : "text/plain; charset=utf-8",
      })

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
  yield* Effect.provideService(
    Layer.build(Layer.fresh(HttpApiSwagger.layer(apiOf(routes), { path: "/api-docs" }))),
    HttpRouter.HttpRouter,
    router,
  )
  const response = yield* Effect.orDie(router.asHttpEffect())
  return HttpServerResponse.setHeader(response, "content-security-policy", pagePolicy)
})

const allToolsets = { toolsets: "all" }

export const layer = HttpRouter.use(
  Effect.fnUntraced(function* (router) {
    const { limits } = yield* Settings
    const management = yield* Management
    const pipeline = yield* Pipeline
    const gate = yield* Gate

    const handle = Effect.fnUntraced(function* (request: HttpServerRequest, caller: Caller) {
      const found = routerOf(management.routes()).find(request.method, request.url)
      if (found === undefined) return noRoute
      const { route, tool } = found.handler
      const body = yield* readBody(request, limits.request_bytes)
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
      let response = noRoute
      yield* pipeline
        .callTool({ client, id: "", from: "rest_api", progress: () => Effect.void }, tool, args, (output) => {
          response = toResponse(output.answer as Answer)
          return (output.answer as Answer).text
        })
        .pipe(
          Effect.catch((error) =>
            Effect.sync(() => {
              const needs = `This route needs the scope ${scopeOf(route)}${route.method === "GET" ? "" : " and a role other than viewer"}.`
              response = error._tag === "UnknownTool" ? refusal(403, "FORBIDDEN", needs) : toRefusal(error)
            }),
          ),
        )
      return response
    })

    yield* router.add(
      "*",
      `${apiPrefix}/*`,
      Effect.catchTag(gate.admit(handle), "StoreError", storeUnavailable),
    )
    // These two hold no data, and a browser can't send a key with a page request.
    yield* router.add(
      "GET",
      "/api-docs/swagger.json",
      Effect.sync(() => documentOf(management.routes())),
    )
    yield* router.add(
      "GET",
      "/api-docs",
      Effect.suspend(() => page(management.routes())),
    )
  }),
)
