import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpApi from "effect/http-api/HttpApi"
import * as HttpApiGroup from "effect/http-api/HttpApiGroup"
import * as OpenApi from "effect/http-api/OpenApi"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { Catalog } from "../../runtime/Catalog.ts"
import { version } from "../../lib/version.ts"
import { type Binding, toolsetsOf } from "./tools.ts"
import { apiPrefix, operationsOf } from "./Operation.ts"
import { groupOf } from "../../plugins/mqtt/rest/policy.ts"
import type { Route } from "./Route.ts"

const withKeys = (document: Record<string, object>) => ({
  ...document,
  security: [{ bearer: [] }, { basic: [] }],
  components: {
    ...document.components,
    securitySchemes: { bearer: { type: "http", scheme: "bearer" }, basic: { type: "http", scheme: "basic" } },
  },
})

export const apiOf = (routes: ReadonlyArray<Route<unknown>>) =>
  [...Map.groupBy(routes, (route) => groupOf(route).name)]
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

/** The management routes and tools that the broker in use can serve, which may change while it runs. */
export class Management extends Context.Service<
  Management,
  {
    /** Serves routes of our own, over HTTP and as tools, until the Scope closes. */
    readonly serve: <R>(routes: ReadonlyArray<Route<R>>) => Effect.Effect<void, never, R | Scope.Scope>
    /** Serves tools alone, such as those of a broker's own API. */
    readonly serveTools: (bindings: ReadonlyArray<Binding>) => Effect.Effect<void, never, Scope.Scope>
    /** A new array after each change. */
    readonly routes: () => ReadonlyArray<Route<unknown>>
  }
>()("mqdesk/mqtt/Management") {
  static readonly layer = Layer.effect(
    Management,
    Effect.gen(function* () {
      const catalog = yield* Catalog
      let served: ReadonlyArray<Route<unknown>> = []

      const serveTools = (bindings: ReadonlyArray<Binding>) =>
        Effect.forEach(toolsetsOf(bindings), catalog.register, { discard: true })

      const serve = Effect.fnUntraced(function* <R>(routes: ReadonlyArray<Route<R>>) {
        // The catalog runs each tool with the services that are in context here.
        const bindings = operationsOf(OpenApi.fromApi(apiOf(routes))).flatMap((operation) =>
          routes
            .filter(({ method, path }) => method === operation.method && path === operation.path)
            .map((route) => ({ ...(route as Route), operation })),
        )
        yield* serveTools(bindings)
        served = [...served, ...routes]
        yield* Effect.addFinalizer(() =>
          Effect.sync(() => (served = served.filter((route) => !routes.includes(route as Route<R>)))),
        )
      })

      return { serve, serveTools, routes: () => served }
    }),
  )

  static readonly serving = <R>(routes: ReadonlyArray<Route<R>>) =>
    Layer.effectDiscard(Management.use((management) => management.serve(routes)))
}
