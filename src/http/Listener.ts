import type { Server } from "node:http"
import type * as Https from "node:https"
import type { AddressInfo } from "node:net"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { Settings } from "../config/Settings.ts"
import { reloadOnHangUp } from "../lib/certificate.ts"
import { listenError } from "../lib/StartupError.ts"
import { addPublicRoute } from "../toolkit/Http.ts"
import { Shutdown } from "../toolkit/Shutdown.ts"
import { readiness } from "./readiness.ts"
import { refusal } from "./refusal.ts"
import { makeServer } from "./server.ts"

const listen = (server: Server, host: string, port: number) =>
  Effect.callback<AddressInfo, unknown>((resume) => {
    server.once("error", (error) => resume(Effect.fail(error)))
    server.listen({ host, port, backlog: 4096 }, () =>
      resume(Effect.succeed(server.address() as AddressInfo)),
    )
  }).pipe(
    Effect.mapError((cause) =>
      listenError(cause, `${host}:${port}`, "Choose another with --port or --host."),
    ),
  )

/** Stops accepting, lets requests finish within the grace period, then drops what is left. */
const drain = (server: Server, graceSeconds: number) =>
  Effect.callback<void>((resume) => void server.close(() => resume(Effect.void))).pipe(
    // A connection that was busy at `close` would otherwise stay open for its next request.
    Effect.race(
      Effect.sync(() => server.closeIdleConnections()).pipe(Effect.delay("20 millis"), Effect.forever),
    ),
    Effect.timeoutOrElse({
      duration: `${graceSeconds} seconds`,
      orElse: () => Effect.sync(() => server.closeAllConnections()),
    }),
  )

/** The one HTTP port. It opens last, once every route is there, and closes first. */
export class Listener extends Context.Service<Listener, { readonly url: string }>()("mqdesk/http/Listener") {
  static readonly layer = Layer.effect(
    Listener,
    Effect.gen(function* () {
      const { http } = yield* Settings
      const shutdown = yield* Shutdown
      const router = yield* HttpRouter.HttpRouter
      yield* addPublicRoute("GET", "/healthz", HttpServerResponse.jsonUnsafe({ status: "ok" }))
      yield* addPublicRoute("GET", "/readyz", yield* readiness)
      yield* addPublicRoute("*", "*", refusal(404, "NOT_FOUND", "There is no such route. MCP is at /mcp."))

      const requests = yield* Scope.fork(yield* Effect.scope, "parallel")
      const handler = yield* NodeHttpServer.makeHandler(router.asHttpEffect(), { scope: requests }).pipe(
        // A flat context has room for each request's own services, which otherwise force a copy of all.
        Effect.updateContext((context: Context.Context<never>) =>
          Context.makeUnsafe<never>(context.mapUnsafe, { maxDepth: 32 }),
        ),
        Effect.withTracerEnabled(false),
      )
      const { server, scheme } = yield* makeServer(handler)
      if (scheme === "https") yield* reloadOnHangUp(server as Https.Server, "http", http)
      const { address, family, port } = yield* Effect.acquireRelease(
        listen(server, http.host, http.port),
        () => Effect.andThen(shutdown.open, drain(server, http.shutdown_grace_seconds)),
      )
      return { url: `${scheme}://${family === "IPv6" ? `[${address}]` : address}:${port}` }
    }),
  )
}
