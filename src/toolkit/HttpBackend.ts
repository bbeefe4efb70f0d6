// A client for a broker's HTTP API. It uses `node:http`, which sends a path exactly as given and follows no redirect.
import * as Http from "node:http"
import * as Https from "node:https"
import { urlToHttpOptions } from "node:url"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { collectBody } from "../lib/readBody.ts"
import { withRequestSpan } from "../lib/requestSpan.ts"
import type { StartupError } from "../lib/StartupError.ts"
import { readTlsFiles, type TlsFiles } from "../lib/tls.ts"
import { redactionMarker } from "./Redact.ts"
import type { Method } from "./rest/Operation.ts"
import { ToolError } from "./ToolError.ts"

export type Login =
  /** Basic authentication. A user name that is `Redacted`, such as an API key, is kept out of text too. */
  | { readonly username: string | Redacted.Redacted; readonly password: Redacted.Redacted }
  /** A bearer token, of visible ASCII characters. */
  | { readonly token: Redacted.Redacted }

export interface Options {
  /** Begins the name of each request's span. */
  readonly name: string
  /** The settings table that configures this backend, which errors name. */
  readonly table: string
  /** Its path comes before every request's. Credentials and a query in it are ignored. */
  readonly url: URL
  readonly login?: Login | undefined
  readonly tls?: TlsFiles
}

export interface Body {
  readonly contentType: string
  readonly bytes: Buffer
}

export interface Request {
  readonly method: Method
  /** The path and query, already percent-encoded. */
  readonly target: string
  /** The path's template, such as `/queues/{name}`. It names the span, so it holds none of a caller's values. */
  readonly route: string
  readonly body?: Body | undefined
}

export interface Reply extends Body {
  readonly status: number
}

export interface HttpBackend {
  /** Holds no credentials, so it may be logged and shown. */
  readonly url: string
  /**
   * Succeeds with a reply of any status. Fails with `output_too_large` if the reply is over `maxBytes`, and with
   * `backend_error` if no whole reply comes. It has no timeout of its own; interrupting it closes its connection.
   */
  readonly send: (request: Request, maxBytes: number) => Effect.Effect<Reply, ToolError>
  /** Removes our own credentials from a reply's text, since a proxy's error page may repeat them. */
  readonly withoutCredentials: (text: string) => string
}

// Shorter than a server's own idle limit, so that a request never meets a closing connection.
const idleMs = 3000
const maxSockets = 32

/** The header that logs in, and the texts that must never be shown. */
const credentialsOf = (login: Login | undefined) => {
  if (login === undefined) return { headers: {}, secrets: [] }
  if ("token" in login) {
    const token = Redacted.value(login.token)
    return { headers: { authorization: `Bearer ${token}` }, secrets: [token] }
  }
  const username = typeof login.username === "string" ? login.username : Redacted.value(login.username)
  const password = Redacted.value(login.password)
  const encoded = Buffer.from(`${username}:${password}`).toString("base64")
  const secrets = [encoded, password, ...(typeof login.username === "string" ? [] : [username])]
  return { headers: { authorization: `Basic ${encoded}` }, secrets: secrets.filter((text) => text !== "") }
}

const replyTooLarge = (maxBytes: number) =>
  new ToolError({ code: "output_too_large", message: `the broker's reply is over ${maxBytes} bytes` })

/** `code` is Node's. Its message is left out, since that may quote a header. */
const requestFailed = (url: string, table: string, method: Method, code = "no answer") => {
  const mayHaveActed = method !== "GET" && (code === "ECONNRESET" || code === "EPIPE")
  const hint = code === "EPROTO" ? " (the TLS handshake failed; the port may serve plain HTTP)" : ""
  return new ToolError({
    code: "backend_error",
    message: `the management API at ${url} failed: ${code}${hint}`,
    ...(/CERT|SIGNATURE/.test(code) && {
      retryable: false,
      suggestions: [`Ask an operator to check the broker's certificate and ${table}.ca_file.`],
    }),
    ...(mayHaveActed && {
      retryable: false,
      suggestions: ["The broker may have made the change. Read the current state before a retry."],
    }),
  })
}

/** Makes a client whose connections are kept alive, and closed with the Scope. It connects on first use. */
export const make = Effect.fnUntraced(function* (
  options: Options,
): Effect.fn.Return<HttpBackend, StartupError, Scope.Scope> {
  const { origin, protocol, pathname } = options.url
  const root = pathname.replace(/\/$/, "")
  const url = origin + root
  const credentials = credentialsOf(options.login)
  const transport = protocol === "https:" ? Https : Http
  const tls = yield* readTlsFiles(options.table, options.tls ?? {})
  const agent = yield* Effect.acquireRelease(
    Effect.sync(() => new transport.Agent({ ...tls, keepAlive: true, timeout: idleMs, maxSockets })),
    (open) => Effect.sync(() => open.destroy()),
  )

  const { hostname, port } = urlToHttpOptions(options.url)

  const exchange = ({ method, target, body }: Request, maxBytes: number) =>
    Effect.callback<Reply, ToolError>((resume) => {
      const fail = (code: string | undefined) =>
        resume(Effect.fail(requestFailed(url, options.table, method, code)))
      const read = (response: Http.IncomingMessage) => {
        collectBody(response, maxBytes, maxBytes, (bytes) => {
          if (bytes === "too_large") {
            resume(Effect.fail(replyTooLarge(maxBytes)))
            return response.destroy()
          }
          const contentType = response.headers["content-type"] ?? "application/octet-stream"
          resume(Effect.succeed({ status: response.statusCode ?? 0, contentType, bytes }))
        })
        response.on("error", () => fail("ECONNRESET"))
      }
      const headers = {
        accept: "*/*",
        ...credentials.headers,
        ...(body && { "content-type": body.contentType, "content-length": body.bytes.length }),
      }
      try {
        const request = transport.request(
          { hostname, port, method, path: root + target, headers, agent },
          read,
        )
        request.on("error", (cause: NodeJS.ErrnoException) => fail(cause.code)).end(body?.bytes)
        return Effect.sync(() => void request.destroy())
      } catch (cause) {
        return fail((cause as NodeJS.ErrnoException).code)
      }
    })

  return {
    url,
    send: (request, maxBytes) =>
      withRequestSpan(
        `${options.name} ${request.method} ${request.route}`,
        exchange(request, maxBytes),
        ({ code }) => code,
      ),
    withoutCredentials: (text) =>
      credentials.secrets.reduce((rest, secret) => rest.replaceAll(secret, redactionMarker), text),
  }
})
