// The Node server beneath the router: TLS, and the bounds that keep memory flat under overload.
import { createServer, type RequestListener, type Server } from "node:http"
import * as Effect from "effect/Effect"
import { Settings } from "../config/Settings.ts"
import { isLoopback } from "../lib/loopback.ts"
import { StartupError } from "../lib/StartupError.ts"
import { readTlsFiles } from "../lib/tls.ts"

const overloaded = JSON.stringify({
  code: "SERVICE_UNAVAILABLE",
  message: "The service is overloaded. Retry shortly.",
})

/** Refuses a request before reading it once too many, or too many of their bytes, are open. */
const shedding = (handle: RequestListener, limits: Settings["Service"]["limits"]): RequestListener => {
  let openRequests = 0
  let openBytes = 0
  return (request, response) => {
    const { "content-length": length, "transfer-encoding": chunked } = request.headers
    // A body of unknown length may reach the limit, until it has all arrived.
    let bytes = Math.min(chunked ? Infinity : Number(length ?? 0), limits.request_bytes)
    const isFull =
      openRequests >= limits.requests_in_flight ||
      (bytes > 65_536 && openBytes > 0 && openBytes + bytes > limits.request_bytes_in_flight)
    if (isFull && request.url !== "/healthz") {
      return void response
        .writeHead(503, { "content-type": "application/json", "retry-after": "1", connection: "close" })
        .end(overloaded)
    }
    openRequests++
    openBytes += bytes
    if (chunked)
      request.on("end", () => {
        openBytes -= bytes
        bytes = 0
      })
    response.on("close", () => {
      openRequests--
      openBytes -= bytes
    })
    handle(request, response)
  }
}

export const makeServer = Effect.fnUntraced(function* (handle: RequestListener) {
  const { http, limits } = yield* Settings
  const tls = yield* readTlsFiles("http", http)
  if (tls.cert === undefined && !isLoopback(http.host) && !http.behind_tls_proxy) {
    return yield* new StartupError({
      message: `keys would reach ${http.host} unencrypted. Set http.cert_file and http.key_file, or http.behind_tls_proxy = true if a proxy terminates TLS.`,
    })
  }
  const slowMs = limits.request_receive_seconds * 1000
  const options = {
    // Longer than the idle timeout of common load balancers, which would otherwise reuse a closing socket.
    keepAliveTimeout: 65_000,
    headersTimeout: Math.min(slowMs, 10_000),
    requestTimeout: slowMs,
    connectionsCheckingInterval: 1000,
  }
  const listener = shedding(handle, limits)
  const server: Server =
    tls.cert === undefined
      ? createServer(options, listener)
      : (yield* Effect.promise(() => import("node:https"))).createServer(
          { ...options, ...tls, handshakeTimeout: options.headersTimeout },
          listener,
        )
  server.maxConnections = limits.requests_in_flight * 2
  // Drops a client that stops reading its reply. No call stays silent this long.
  server.timeout = Math.max(300, limits.call_timeout_seconds + 30) * 1000
  return { server, scheme: tls.cert === undefined ? "http" : "https" }
})
