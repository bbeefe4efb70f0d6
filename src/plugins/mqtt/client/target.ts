// Turns the settings into mqtt.js options, so that a bad file or combination stops the start.
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { IClientOptions, MqttProtocol } from "mqtt"
import type { StartupError } from "../../../lib/StartupError.ts"
import { badSetting, readTlsFiles } from "../../../lib/tls.ts"
import type { MqttSettings } from "../settings.ts"

export interface Target {
  /** Without credentials or a path, either of which may be secret. */
  readonly url: string
  readonly options: Redacted.Redacted<IClientOptions>
  readonly timeoutSeconds: number
}

const secureSchemes = new Set(["mqtts:", "ssl:", "wss:"])

export const makeTarget = Effect.fnUntraced(function* (
  secretUrl: Redacted.Redacted<string>,
  settings: MqttSettings,
): Effect.fn.Return<Target, StartupError> {
  const url = new URL(Redacted.value(secretUrl))
  const username = settings.username ?? decodeURIComponent(url.username)
  const password = settings.password ? Redacted.value(settings.password) : decodeURIComponent(url.password)
  if (password !== "" && username === "")
    return yield* badSetting("mqtt.username: a password needs a user name")

  const tls = yield* readTlsFiles("mqtt", settings)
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
