// Turns the settings into mqtt.js options, so that a bad file or combination stops the start.
import { X509Certificate } from "node:crypto"
import { readFileSync } from "node:fs"
import { createSecureContext } from "node:tls"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { IClientOptions, MqttProtocol } from "mqtt"
import type { MqttSettings } from "../../config/mqtt.ts"
import { StartupError } from "../../StartupError.ts"

export interface Target {
  /** Without credentials or a path, either of which may be secret. */
  readonly url: string
  readonly options: Redacted.Redacted<IClientOptions>
  readonly timeoutSeconds: number
}

const secureSchemes = new Set(["mqtts:", "ssl:", "wss:"])

const badSetting = (reason: string) => new StartupError({ message: `bad setting ${reason}` })

const attempt = <A>(setting: string, work: () => A) =>
  Effect.try({ try: work, catch: (cause) => badSetting(`${setting}: ${(cause as Error).message}`) })

const readTls = Effect.fnUntraced(function* ({ ca_file, cert_file, key_file }: MqttSettings) {
  const tls: { ca?: Buffer; cert?: Buffer; key?: Buffer } = {}
  if (ca_file !== undefined) {
    const ca = yield* attempt("mqtt.ca_file", () => readFileSync(ca_file))
    // TLS would silently trust nothing.
    yield* attempt("mqtt.ca_file: expected PEM certificates", () => new X509Certificate(ca.toString()))
    tls.ca = ca
  }
  if (cert_file === undefined && key_file === undefined) return tls
  if (cert_file === undefined || key_file === undefined) {
    return yield* badSetting("mqtt.cert_file and mqtt.key_file: set both or neither")
  }
  tls.cert = yield* attempt("mqtt.cert_file", () => readFileSync(cert_file))
  tls.key = yield* attempt("mqtt.key_file", () => readFileSync(key_file))
  yield* attempt("mqtt.cert_file and mqtt.key_file: expected a PEM certificate and its key", () =>
    createSecureContext(tls),
  )
  return tls
})

export const makeTarget = Effect.fnUntraced(function* (
  secretUrl: Redacted.Redacted<string>,
  settings: MqttSettings,
): Effect.fn.Return<Target, StartupError> {
  const url = new URL(Redacted.value(secretUrl))
  const username = settings.username ?? decodeURIComponent(url.username)
  const password = settings.password ? Redacted.value(settings.password) : decodeURIComponent(url.password)
  if (password !== "" && username === "")
    return yield* badSetting("mqtt.username: a password needs a user name")

  const tls = yield* readTls(settings)
  if (Object.keys(tls).length > 0 && !secureSchemes.has(url.protocol)) {
    return yield* badSetting("mqtt.url: certificates are set, so the scheme must be mqtts or wss")
  }

  const options: IClientOptions = {
    protocol: url.protocol.slice(0, -1) as MqttProtocol,
    ...(url.protocol.startsWith("ws")
      ? { hostname: url.hostname, path: url.pathname + url.search }
      : { hostname: url.hostname.replace(/^\[|\]$/g, "") }),
    ...(url.port !== "" && { port: Number(url.port) }),
    ...(username !== "" && { username }),
    ...(password !== "" && { password }),
    ...tls,
  }
  return {
    url: `${url.protocol}//${url.host}`,
    options: Redacted.make(options),
    timeoutSeconds: settings.timeout_seconds,
  }
})
