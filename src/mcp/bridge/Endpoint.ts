import * as Http from "node:http"
import { urlToHttpOptions } from "node:url"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { StartupError } from "../../lib/StartupError.ts"
import { type EndpointOptions, parseOptions } from "./endpointOptions.ts"
import { type HttpClient, type HttpHeaders, type HttpRequest, sendOnce } from "./httpRequest.ts"
import { RelayError } from "./RelayError.ts"

/** Returns the response once its headers have arrived. Closing the Scope aborts whatever is still open. */
export type Send = (request: HttpRequest) => Effect.Effect<Http.IncomingMessage, RelayError, Scope.Scope>

const maxRedirects = 3

/** Long enough to outlast a restart of the server. */
const whileRefused = {
  while: (error: RelayError) => error.unsent === true,
  schedule: Schedule.spaced("200 millis"),
  times: 15,
}

const makeClient = Effect.fnUntraced(function* (url: URL, headers: HttpHeaders) {
  const { Agent, request } =
    url.protocol === "https:" ? yield* Effect.promise(() => import("node:https")) : Http
  // Only an agent with its own timeout obeys the server's keep-alive timeout, and so avoids a closing socket.
  const agent = new Agent({ keepAlive: true, timeout: 30_000 })
  yield* Effect.addFinalizer(() => Effect.sync(() => agent.destroy()))
  const { hostname, port, auth } = urlToHttpOptions(url)
  return { request, agent, hostname, port, auth, origin: url.origin, headers } satisfies HttpClient
})

const followRedirects = (
  client: HttpClient,
  path: string,
  request: HttpRequest,
  scope: Scope.Scope,
  redirects = 0,
): Effect.Effect<Http.IncomingMessage, RelayError> =>
  Effect.flatMap(sendOnce(client, path, request, scope), (response) => {
    const status = response.statusCode ?? 0
    if (status < 300 || status >= 400) return Effect.succeed(response)
    const target = URL.parse(response.headers.location ?? "", new URL(path, client.origin).href)
    // Only these two keep the method and body, and promise that the request was not acted on.
    const isSafeToRepeat = status === 307 || status === 308
    if (isSafeToRepeat && target?.origin === client.origin && redirects < maxRedirects)
      return followRedirects(client, target.pathname + target.search, request, scope, redirects + 1)
    const message = `the server redirects (${status}) to ${target?.origin}${target?.pathname}. If you trust that URL, give it to the bridge.`
    return Effect.fail(new RelayError({ message }))
  })

const make = Effect.fnUntraced(function* (options: EndpointOptions) {
  const { url, headers } = yield* Effect.try({
    try: () => parseOptions(options),
    catch: (cause) => new StartupError({ message: (cause as Error).message }),
  })
  const client = yield* makeClient(url, headers)
  const path = url.pathname + url.search

  const send: Send = (request) =>
    Effect.flatMap(Effect.scope, (scope) => {
      const attempt = followRedirects(client, path, request, scope)
      return Effect.catch(attempt, (error) =>
        error.unsent && request.method === "POST" ? Effect.retry(attempt, whileRefused) : Effect.fail(error),
      )
    })
  return { send }
})

/** The server's URL and the credentials for it, which go to no other origin. */
export class Endpoint extends Context.Service<Endpoint, { readonly send: Send }>()("mqdesk/bridge/Endpoint") {
  static readonly layer = (options: EndpointOptions) => Layer.effect(Endpoint, make(options))
}
