// Turns the `[mqtt_api]` settings into a client for the broker's management API.
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { badSetting } from "../../../lib/tls.ts"
import * as HttpBackend from "../../../toolkit/HttpBackend.ts"
import type { MqttApiSettings } from "./settings.ts"

const loginOf = Effect.fnUntraced(function* ({ key, secret }: MqttApiSettings) {
  if (key !== undefined) {
    if (secret === undefined) return yield* badSetting("mqtt_api.secret: required with mqtt_api.key")
    return { username: key, password: secret }
  }
  if (secret !== undefined && /[^!-~]/.test(Redacted.value(secret)))
    return yield* badSetting("mqtt_api.secret: a bearer token has only visible ASCII characters")
  return secret && { token: secret }
})

export const makeClient = Effect.fnUntraced(function* (
  address: Redacted.Redacted,
  settings: MqttApiSettings,
) {
  const login = yield* loginOf(settings)
  const url = new URL(Redacted.value(address))
  // Requests start at the broker's root, since its OpenAPI document is outside `/api/v5`.
  url.pathname = url.pathname.replace(/\/api\/v5\/?$/, "")
  return yield* HttpBackend.make({ name: "mqtt_api", table: "mqtt_api", url, login, tls: settings })
})
