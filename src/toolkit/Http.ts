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

type Handle<E, R> = (request: HttpServerRequest, caller: Caller) => Effect.Effect<HttpServerResponse, E, R>

/** Makes a route's handler of a function of the request and its caller. */
export const withCaller = <E, R>(
  handle: Handle<E, R>,
): Effect.Effect<HttpServerResponse, E, R | HttpServerRequest | CurrentCaller> =>
  Effect.contextWith((context: Context.Context<HttpServerRequest | CurrentCaller>) =>
    handle(Context.get(context, HttpServerRequest), Context.get(context, CurrentCaller)),
  )

const entrances = new WeakMap<object, Handle<StoreError, never>>()

/**
 * Like `withCaller`, for a function that sends every request through the pipeline, which checks rights and audits.
 * Any other handler gets only GET and HEAD requests, and none from a confined key.
 */
export const entrance = (handle: Handle<StoreError, HttpRouter.Provided>) => {
  const handler = withCaller(handle)
  entrances.set(handler, handle as Handle<StoreError, never>)
  return handler
}

/** The function of an `entrance`. The gate calls it directly, which spares each request a change of context. */
export const entranceOf = (handler: object): Handle<StoreError, never> | undefined => entrances.get(handler)

/** Adds a route that anyone who reaches the port may call, so it must show no data. */
export const addPublicRoute = (
  method: "*" | "GET" | "OPTIONS",
  path: HttpRouter.PathInput,
  respond: HttpServerResponse | Effect.Effect<HttpServerResponse, never, HttpRouter.Provided>,
): Effect.Effect<void, never, HttpRouter.HttpRouter> =>
  // A route takes its middleware from the context in which it is added.
  HttpRouter.HttpRouter.use((router) => Effect.setContext(router.add(method, path, respond), Context.empty()))
