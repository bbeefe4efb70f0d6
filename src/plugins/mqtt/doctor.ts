import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type { MqttSettings } from "./settings.ts"
import type { MqttApiSettings } from "./emqx/settings.ts"
import { makeClient } from "./emqx/Client.ts"
import { dialer } from "./client/dialer.ts"
import { makeTarget } from "./client/target.ts"
import { StartupError } from "../../lib/StartupError.ts"
import { check } from "../../toolkit/Check.ts"

export const checkMqtt = (url: Redacted.Redacted, settings: MqttSettings) =>
  check(
    "mqtt",
    "Check that the broker is running, and the url, username, password and TLS files in [mqtt].",
    Effect.gen(function* () {
      const target = yield* makeTarget(url, settings)
      const { client } = yield* dialer(target, settings.protocol)
      return `connected to ${target.url} with MQTT ${client.options.protocolVersion === 5 ? "5" : "3.1.1"}`
    }),
  )

export const checkMqttApi = (url: Redacted.Redacted, settings: MqttApiSettings) =>
  check(
    "mqtt_api",
    "Check that the API is running, and the url, key, secret and ca_file in [mqtt_api].",
    Effect.gen(function* () {
      const client = yield* makeClient(url, settings)
      // Unlike the status and the OpenAPI document, this route always needs the key.
      const target = "/api/v5/nodes"
      const { status, contentType } = yield* client.send({ method: "GET", target }, 1024 * 1024)
      if (status === 200 && contentType.includes("json")) return `${client.url} accepts the login`
      const outcome =
        status === 401 || status === 403 ? "refused the login" : "did not answer as a management API"
      return yield* new StartupError({ message: `${client.url} ${outcome} (${status} for ${target})` })
    }),
  )
