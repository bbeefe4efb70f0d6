// Whether `serve` could listen, or already does.
import { X509Certificate } from "node:crypto"
import * as Http from "node:http"
import * as Https from "node:https"
import { createServer } from "node:net"
import { text } from "node:stream/consumers"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Settings } from "../../config/Settings.ts"
import { readTlsFiles } from "../../lib/tls.ts"
import { noSuchRoute } from "../../http/refusal.ts"
import { makeServer } from "../../http/server.ts"
import { listenError, StartupError } from "../../lib/StartupError.ts"
import { check, failed, passed } from "../../toolkit/Check.ts"

const checkTls = check(
  "http tls",
  "See TLS in docs/operations.md.",
  Effect.gen(function* () {
    const { http } = yield* Settings
    // The server never listens; making it applies the rules of `serve`.
    yield* makeServer(() => {})
    const { cert } = yield* readTlsFiles("http", http)
    if (cert === undefined) return http.behind_tls_proxy ? "left to a proxy" : "not needed on loopback"
    const { validToDate } = new X509Certificate(cert)
    const end = validToDate.toISOString()
    return validToDate.getTime() > (yield* Clock.currentTimeMillis)
      ? `the certificate is valid until ${end}`
      : yield* new StartupError({ message: `the certificate expired at ${end}; renew http.cert_file` })
  }),
)

/** Binds the port and frees it. Gives the error, if any. */
const tryListen = (host: string, port: number) =>
  Effect.callback<NodeJS.ErrnoException | undefined>((resume) => {
    const server = createServer((socket) => socket.destroy())
    server.once("error", (error) => resume(Effect.succeed(error)))
    server.listen({ host, port }, () => server.close(() => resume(Effect.undefined)))
  })

const answersAsMqdesk = ({ host, port, cert_file }: Settings["Service"]["http"]) =>
  Effect.tryPromise((signal) =>
    new Promise<Http.IncomingMessage>((resolve, reject) => {
      // Nothing is sent but the request line, and the certificate is rarely for the listening address.
      const options = { host, port, signal, agent: false, rejectUnauthorized: false }
      const transport = cert_file === undefined ? Http : Https
      transport.get(options, resolve).on("error", reject)
    }).then(text),
  ).pipe(
    Effect.timeout("3 seconds"),
    Effect.match({ onSuccess: (body) => body.includes(noSuchRoute), onFailure: () => false }),
  )

const checkPorts = Effect.gen(function* () {
  const { http, mqtt, store } = yield* Settings
  const httpError = yield* tryListen(http.host, http.port)
  const isRunning = httpError?.code === "EADDRINUSE" && (yield* answersAsMqdesk(http))
  const judge = (subject: string, address: string, error: NodeJS.ErrnoException | undefined, fix: string) => {
    if (error === undefined) return passed(subject, `${address} is free`)
    return isRunning && error.code === "EADDRINUSE"
      ? passed(subject, `${address} is in use, and mqdesk is running`)
      : failed(subject, listenError(error, address, fix).message)
  }
  const first = judge(
    "http port",
    `${http.host}:${http.port}`,
    httpError,
    "Choose another with --port or --host.",
  )
  if (mqtt.url !== undefined || store.url !== undefined) return [first]
  const address = `${mqtt.host}:${mqtt.port}`
  if (mqtt.port !== 0 && mqtt.port === http.port && mqtt.host === http.host)
    return [first, failed("mqtt port", `${address} is the HTTP port too`, "Choose another with --mqtt-port.")]
  const fix = "Choose another with --mqtt-port, or use the broker there with --mqtt."
  return [first, judge("mqtt port", address, yield* tryListen(mqtt.host, mqtt.port), fix)]
})

export const listenerChecks = [checkTls, checkPorts]
