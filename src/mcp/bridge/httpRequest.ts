// One HTTP request, with no redirect or retry.
import type * as Http from "node:http"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { isTimeout, RelayError } from "./RelayError.ts"

export type HttpHeaders = Readonly<Record<string, string>>

export interface HttpRequest {
  readonly method: "GET" | "POST" | "DELETE"
  readonly headers: HttpHeaders
  readonly body?: string
  /** How long the server may stay silent. 0 means no limit. */
  readonly idleTimeoutMs: number
}

/** What all requests to the server share. */
export interface HttpClient extends Pick<Http.RequestOptions, "agent" | "hostname" | "port" | "auth"> {
  /** From `node:http` or `node:https`. */
  readonly request: typeof Http.request
  readonly origin: string
  readonly headers: HttpHeaders
}

const lingerMs = 1000

/** A response often ends just after its answer. Waiting for that keeps the connection for the next call. */
const release = (response: Http.IncomingMessage, exit: Exit.Exit<unknown, unknown>) => {
  response.resume()
  if (response.complete) return
  if (Exit.isFailure(exit)) return void response.destroy()
  const timer = setTimeout(() => response.destroy(), lingerMs).unref()
  response.once("close", () => clearTimeout(timer))
}

const timeoutError = (idleTimeoutMs: number) =>
  new RelayError({ message: `no answer for ${idleTimeoutMs / 1000} seconds`, timedOut: true })

const networkError = (origin: string, error: NodeJS.ErrnoException) => {
  const unsent = error.code === "ECONNREFUSED"
  const message = `${unsent ? "cannot reach" : "lost the request to"} ${origin}: ${error.message || error.code}`
  return new RelayError({ message, unsent, timedOut: isTimeout(error) })
}

/** Returns the response once its headers have arrived. Closing `scope` releases it. */
export const sendOnce = (client: HttpClient, path: string, request: HttpRequest, scope: Scope.Scope) =>
  Effect.callback<Http.IncomingMessage, RelayError>((resume) => {
    const { agent, hostname, port, auth } = client
    const { method, body, idleTimeoutMs } = request
    const headers = { ...client.headers, ...request.headers }
    const outgoing = client.request({ agent, hostname, port, path, auth, method, headers })
    let response: Http.IncomingMessage | undefined
    outgoing.setTimeout(idleTimeoutMs, () => (response ?? outgoing).destroy(timeoutError(idleTimeoutMs)))
    outgoing.on("response", (incoming) => {
      // Whoever reads the body finds a failure in `errored`.
      response = incoming.on("error", () => {})
      const releaseOnClose = Scope.addFinalizerExit(scope, (exit) =>
        Effect.sync(() => release(incoming, exit)),
      )
      resume(Effect.as(releaseOnClose, incoming))
    })
    outgoing.on("error", (error) => resume(Effect.fail(networkError(client.origin, error))))
    outgoing.end(body)
    return Effect.sync(() => void outgoing.destroy())
  })
