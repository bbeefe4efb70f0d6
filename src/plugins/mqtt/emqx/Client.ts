// HTTP to a broker's management API. `node:http` sends a path exactly as given and follows no redirect.
import * as Http from "node:http"
import * as Https from "node:https"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { ToolError } from "../../../toolkit/ToolError.ts"
import type { MqttApiSettings } from "./settings.ts"
import { badSetting, readTlsFiles } from "../../../lib/tls.ts"
import type { Method } from "../../../toolkit/rest/Operation.ts"
import { redactionMarker } from "../../../toolkit/Redact.ts"

export interface Body {
  readonly contentType: string
  readonly bytes: Buffer
}

export interface ApiRequest {
  readonly method: Method
  /** The encoded path and query, from the broker's root. */
  readonly target: string
  readonly body?: Body | undefined
}

export interface Reply extends Body {
  readonly status: number
}

export interface Client {
  /** Safe to show. */
  readonly url: string
  readonly send: (request: ApiRequest, mostBytes: number) => Effect.Effect<Reply, ToolError>
  /** Removes our own credentials, which a proxy's error page may repeat. */
  readonly withoutCredentials: (text: string) => string
}

// Shorter than a server's own idle limit, so that a request never meets a closing connection.
const idleMs = 3000

const read = async (response: Http.IncomingMessage, mostBytes: number): Promise<Reply> => {
  const chunks: Array<Buffer> = []
  let size = 0
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length
    if (size > mostBytes)
      throw new ToolError({
        code: "output_too_large",
        message: `the broker's reply is over ${mostBytes} bytes`,
      })
    chunks.push(chunk)
  }
  const contentType = response.headers["content-type"] ?? "application/octet-stream"
  return { status: response.statusCode ?? 0, contentType, bytes: Buffer.concat(chunks) }
}

export const makeClient = Effect.fnUntraced(function* (
  address: Redacted.Redacted,
  settings: MqttApiSettings,
) {
  const [key, secret] = [settings.key, settings.secret].map((value) => value && Redacted.value(value))
  if (key !== undefined && secret === undefined)
    return yield* badSetting("mqtt_api.secret: required with mqtt_api.key")
  if (key === undefined && /[^!-~]/.test(secret ?? ""))
    return yield* badSetting("mqtt_api.secret: a bearer token has only visible ASCII characters")
  const token = key === undefined ? secret : Buffer.from(`${key}:${secret}`).toString("base64")
  const authorization = token && { authorization: `${key === undefined ? "Bearer" : "Basic"} ${token}` }

  const { origin, protocol, pathname } = new URL(Redacted.value(address))
  const root = pathname.replace(/(\/api\/v5)?\/?$/, "")
  const url = origin + root
  const transport = protocol === "https:" ? Https : Http
  const tls = yield* readTlsFiles("mqtt_api", settings)
  const agent = yield* Effect.acquireRelease(
    Effect.sync(() => new transport.Agent({ ...tls, keepAlive: true, timeout: idleMs, maxSockets: 32 })),
    (open) => Effect.sync(() => open.destroy()),
  )

  const failure = (cause: unknown, method: Method) => {
    if (cause instanceof ToolError) return cause
    const { code = "no answer" } = cause as NodeJS.ErrnoException
    const mayHaveActed = method !== "GET" && (code === "ECONNRESET" || code === "EPIPE")
    return new ToolError({
      code: "backend_error",
      message: `the management API at ${url} failed: ${code}`,
      ...(/CERT|SIGNATURE/.test(code) && {
        retryable: false,
        suggestions: ["Ask an operator to check the broker's certificate and mqtt_api.ca_file."],
      }),
      ...(mayHaveActed && {
        retryable: false,
        suggestions: ["The broker may have made the change. Read the current state before a retry."],
      }),
    })
  }

  const send: Client["send"] = ({ method, target, body }, mostBytes) =>
    Effect.tryPromise({
      try: (signal) =>
        new Promise<Http.IncomingMessage>((resolve, reject) => {
          const headers = {
            accept: "*/*",
            ...authorization,
            ...(body && { "content-type": body.contentType, "content-length": body.bytes.length }),
          }
          transport
            .request(origin, { method, path: root + target, headers, agent, signal }, resolve)
            .on("error", reject)
            .end(body?.bytes)
        }).then((response) => read(response, mostBytes)),
      catch: (cause) => failure(cause, method),
    })

  const withoutCredentials = (text: string) =>
    [token, secret, key].reduce<string>(
      (rest, each) => (each ? rest.replaceAll(each, redactionMarker) : rest),
      text,
    )

  return { url, send, withoutCredentials } satisfies Client
})
