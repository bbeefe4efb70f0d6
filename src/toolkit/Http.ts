// Routes on the service's port. One that is added to `HttpRouter` needs a key, unless `addPublicRoute` adds it.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import type { Caller } from "./Caller.ts"
import type { StoreError } from "./core.ts"

/** Who sent the request that a route is handling. The route checks the scope that it needs. */
export class CurrentCaller extends Context.Service<CurrentCaller, Caller>()("mqdesk/toolkit/CurrentCaller") {}

/** What a Layer that adds routes may need. A route may fail with a `StoreError`, which becomes a 503. */
export type HttpServices =
  | HttpRouter.HttpRouter
  | HttpRouter.Request<"Requires", CurrentCaller>
  | HttpRouter.Request<"Error", StoreError>

const entrances = new WeakSet<object>()

/**
 * Marks a route's handler as one that sends every request through the pipeline, which checks rights and audits.
 * Any other handler gets only GET and HEAD requests, and none from a confined key.
 */
export const asEntrance = <Handler extends object>(handler: Handler): Handler => {
  entrances.add(handler)
  return handler
}

export const isEntrance = (handler: object): boolean => entrances.has(handler)

/** Makes a route's handler of a function of the request and its caller. */
export const withCaller = <E, R>(
  handle: (request: HttpServerRequest, caller: Caller) => Effect.Effect<HttpServerResponse, E, R>,
): Effect.Effect<HttpServerResponse, E, R | HttpServerRequest | CurrentCaller> =>
  Effect.contextWith((context: Context.Context<HttpServerRequest | CurrentCaller>) =>
    handle(Context.get(context, HttpServerRequest), Context.get(context, CurrentCaller)),
  )

/** Adds a route that anyone who reaches the port may call, so it must show no data. */
export const addPublicRoute = (
  method: "*" | "GET" | "OPTIONS",
  path: HttpRouter.PathInput,
  respond: HttpServerResponse | Effect.Effect<HttpServerResponse, never, HttpRouter.Provided>,
): Effect.Effect<void, never, HttpRouter.HttpRouter> =>
  // A route takes its middleware from the context in which it is added.
  HttpRouter.HttpRouter.use((router) => Effect.setContext(router.add(method, path, respond), Context.empty()))
