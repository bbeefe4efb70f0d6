import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpApi from "effect/http-api/HttpApi"
import * as HttpApiGroup from "effect/http-api/HttpApiGroup"
import * as OpenApi from "effect/http-api/OpenApi"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { StartupError } from "../../lib/StartupError.ts"
import { version } from "../../lib/version.ts"
import { Catalog } from "../Catalog.ts"
import { apiPrefix, operationsOf } from "./Operation.ts"
import type { Route } from "./Route.ts"
import { type Binding, toolsetsOf } from "./tools.ts"

const withKeys = (document: Record<string, object>) => ({
  ...document,
  security: [{ bearer: [] }, { basic: [] }],
  components: {
    ...document.components,
    securitySchemes: { bearer: { type: "http", scheme: "bearer" }, basic: { type: "http", scheme: "basic" } },
  },
})

export const apiOf = (routes: ReadonlyArray<Route<unknown>>) =>
  [...Map.groupBy(routes, (route) => route.policy.toolset.name)]
    .reduce(
      (api, [name, members]) =>
        api.add(
          members.reduce((group, route) => group.add(route.endpoint) as never, HttpApiGroup.make(name)),
        ) as never,
      HttpApi.make("mqdesk"),
    )
    .annotateMerge(
      OpenApi.annotations({
        title: "mqdesk management API",
        version,
        servers: [{ url: apiPrefix }],
        transform: withKeys,
      }),
    )

/** The routes under `/api/v5`, each of which is a tool too. They may change while the service runs. */
export class RestApi extends Context.Service<
  RestApi,
  {
    /** Serves routes of our own, over HTTP and as tools, until the Scope closes. */
    readonly serve: <R>(routes: ReadonlyArray<Route<R>>) => Effect.Effect<void, StartupError, R | Scope.Scope>
    /** Serves tools alone, such as those of a broker's own API. */
    readonly serveTools: (bindings: ReadonlyArray<Binding>) => Effect.Effect<void, StartupError, Scope.Scope>
    /** A new array after each change. */
    readonly routes: () => ReadonlyArray<Route<unknown>>
  }
>()("mqdesk/toolkit/RestApi") {
  static readonly layer = Layer.effect(
    RestApi,
    Effect.gen(function* () {
      const catalog = yield* Catalog
      let served: ReadonlyArray<Route<unknown>> = []

      const serveTools = (bindings: ReadonlyArray<Binding>) =>
        Effect.forEach(toolsetsOf(bindings), catalog.register, { discard: true })

      const serve = Effect.fnUntraced(function* <R>(routes: ReadonlyArray<Route<R>>) {
        if (routes.length === 0) return
        // The catalog runs each tool with the services that are in context here.
        const bindings = operationsOf(OpenApi.fromApi(apiOf(routes))).flatMap((operation) =>
          routes
            .filter(({ method, path }) => method === operation.method && path === operation.path)
            .map((route) => ({ ...(route as Route), operation })),
        )
        const lost = routes.find((route) => !bindings.some(({ endpoint }) => endpoint === route.endpoint))
        if (lost !== undefined) {
          const message = `the route ${lost.method} ${lost.path} needs one entry in params for each {name} in its path`
          return yield* new StartupError({ message })
        }
        yield* serveTools(bindings)
        served = [...served, ...routes]
        yield* Effect.addFinalizer(() =>
          Effect.sync(() => (served = served.filter((route) => !routes.includes(route as Route<R>)))),
        )
      })

      return { serve, serveTools, routes: () => served }
    }),
  )

  /** A Layer that serves the routes, and needs whatever their handlers need. */
  static readonly add = <R>(routes: ReadonlyArray<Route<R>>) =>
    Layer.effectDiscard(RestApi.use((restApi) => restApi.serve(routes)))
}
