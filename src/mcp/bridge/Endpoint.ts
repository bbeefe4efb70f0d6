import * as Http from "node:http"
import { urlToHttpOptions } from "node:url"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { StartupError } from "../../lib/StartupError.ts"
import { isLoopback } from "../../lib/loopback.ts"

export class RelayError extends Data.TaggedError("RelayError")<{
  readonly message: string
  /** The connection was refused, so the server can't have seen the request. */
  readonly unsent?: boolean
  /** The deadline passed, so there is no point in trying again. */
  readonly timedOut?: boolean
}> {}

export const isTimeout = (error: unknown): boolean => error instanceof RelayError && error.timedOut === true

export interface EndpointOptions {
  readonly url: string
  readonly key: string | undefined
  /** Each as `Name: value`. */
  readonly headers: ReadonlyArray<string>
  readonly allowHttp: boolean
}

export interface Exchange {
  readonly method: "GET" | "POST" | "DELETE"
  readonly headers: Readonly<Record<string, string>>
  readonly body?: string
  /** How long the server may stay silent; 0 for ever. */
  readonly silenceMs: number
}

const mostRedirects = 3
const lingerMs = 1000

/** A reply often ends just after its answer. Waiting for that keeps the connection for the next call. */
const release = (response: Http.IncomingMessage, exit: Exit.Exit<unknown, unknown>) => {
  response.resume()
  if (response.complete) return
  if (Exit.isFailure(exit)) return void response.destroy()
  const timer = setTimeout(() => response.destroy(), lingerMs).unref()
  response.once("close", () => clearTimeout(timer))
}

const parseOptions = ({ url: given, key, headers: lines, allowHttp }: EndpointOptions) => {
  const url = URL.parse(given)
  if (url?.protocol !== "http:" && url?.protocol !== "https:")
    throw new Error("the URL must start with http:// or https://")
  const headers: Record<string, string> = key?.trim() ? { authorization: `Bearer ${key.trim()}` } : {}
  for (const line of lines) {
    const [, name, value = ""] = /^([^:]+):(.*)$/s.exec(line) ?? []
    if (name === undefined) throw new Error('--header takes "Name: value"')
    headers[name.trim().toLowerCase()] = value.trim()
  }
  for (const [name, value] of Object.entries(headers)) {
    Http.validateHeaderName(name)
    Http.validateHeaderValue(name, value)
  }
  const hasCredentials = Object.keys(headers).length > 0 || url.username !== "" || url.password !== ""
  if (hasCredentials && url.protocol === "http:" && !isLoopback(url.hostname) && !allowHttp) {
    throw new Error(
      `refusing to send credentials to ${url.host} in the clear. Use https://, or pass --allow-http.`,
    )
  }
  return { url, headers }
}

/** The server's URL and the credentials for it, which go to no other origin. */
export class Endpoint extends Context.Service<
  Endpoint,
  {
    /** Gives the response once its headers are in. Closing the Scope aborts whatever is still open. */
    readonly send: (exchange: Exchange) => Effect.Effect<Http.IncomingMessage, RelayError, Scope.Scope>
  }
>()("mqdesk/bridge/Endpoint") {
  static readonly layer = (options: EndpointOptions) =>
    Layer.effect(
      Endpoint,
      Effect.gen(function* () {
        const { url, headers } = yield* Effect.try({
          try: () => parseOptions(options),
          catch: (cause) => new StartupError({ message: (cause as Error).message }),
        })
        const { Agent, request } =
          url.protocol === "https:" ? yield* Effect.promise(() => import("node:https")) : Http
        // With a timeout of its own, the agent also heeds the server's, and so doesn't reuse a closing socket.
        const agent = new Agent({ keepAlive: true, timeout: 30_000 })
        yield* Effect.addFinalizer(() => Effect.sync(() => agent.destroy()))
        const { hostname, port, path: firstPath, auth } = urlToHttpOptions(url)

        const attempt = (path: typeof firstPath, exchange: Exchange, scope: Scope.Scope) =>
          Effect.callback<Http.IncomingMessage, RelayError>((resume) => {
            const { method, body, silenceMs } = exchange
            let response: Http.IncomingMessage | undefined
            const sent = request({
              agent,
              hostname,
              port,
              path,
              auth,
              method,
              headers: { ...headers, ...exchange.headers },
            })
            sent.setTimeout(silenceMs, () =>
              (response ?? sent).destroy(
                new RelayError({ message: `no answer for ${silenceMs / 1000} seconds`, timedOut: true }),
              ),
            )
            sent.on("response", (incoming) => {
              // A reader finds the failure in `errored`.
              response = incoming.on("error", () => {})
              resume(
                Effect.as(
                  Scope.addFinalizerExit(scope, (exit) => Effect.sync(() => release(incoming, exit))),
                  incoming,
                ),
              )
            })
            sent.on("error", (error: NodeJS.ErrnoException) => {
              const unsent = error.code === "ECONNREFUSED"
              const message = `${unsent ? "cannot reach" : "lost the request to"} ${url.origin}: ${error.message || error.code}`
              resume(Effect.fail(new RelayError({ message, unsent, timedOut: isTimeout(error) })))
            })
            sent.end(body)
            return Effect.sync(() => void sent.destroy())
          })

        const follow = (
          path: typeof firstPath,
          exchange: Exchange,
          scope: Scope.Scope,
          hops: number,
        ): ReturnType<typeof attempt> =>
          Effect.flatMap(attempt(path, exchange, scope), (response) => {
            const {
              statusCode = 0,
              headers: { location = "" },
            } = response
            if (statusCode < 300 || statusCode >= 400) return Effect.succeed(response)
            const next = URL.parse(location, new URL(path ?? "/", url.origin).href)
            // Only these two keep the method and body, and promise that the request was not acted on.
            if (
              (statusCode === 307 || statusCode === 308) &&
              next?.origin === url.origin &&
              hops < mostRedirects
            ) {
              return follow(next.pathname + next.search, exchange, scope, hops + 1)
            }
            const message = `the server redirects (${statusCode}) to ${next?.origin}${next?.pathname}. If you trust that URL, give it to the bridge.`
            return Effect.fail(new RelayError({ message }))
          })

        // Long enough to ride out a restart of the server.
        const whileRefused = {
          while: (error: RelayError) => error.unsent === true,
          schedule: Schedule.spaced("200 millis"),
          times: 15,
        }
        return {
          send: (exchange) =>
            Effect.flatMap(Effect.scope, (scope) => {
              const sending = follow(firstPath, exchange, scope, 0)
              return Effect.catch(sending, (error) =>
                error.unsent && exchange.method === "POST"
                  ? Effect.retry(sending, whileRefused)
                  : Effect.fail(error),
              )
            }),
        }
      }),
    )
}
