import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import { describeCertificate } from "../../lib/certificate.ts"
import { StartupError } from "../../lib/StartupError.ts"
import * as Check from "../../toolkit/Check.ts"
import { checkPort } from "../../toolkit/checkPort.ts"
import { Settings } from "../../toolkit/core.ts"
import { dialer } from "./client/dialer.ts"
import { makeTarget } from "./client/target.ts"
import { readListenerTls } from "./embedded/tls.ts"
import { usesEmbeddedBroker } from "./embedded/usesEmbeddedBroker.ts"
import { makeClient } from "./emqx/makeClient.ts"
import { type MqttApiSettings, mqttApiSettings } from "./emqx/settings.ts"
import { type MqttSettings, mqttSettings } from "./settings.ts"

const checkBroker = (url: Redacted.Redacted, settings: MqttSettings) =>
  Check.make(
    "mqtt",
    "Check that the broker is running, and the url, username, password and TLS files in [mqtt].",
    Effect.gen(function* () {
      const target = yield* makeTarget(url, settings)
      const { client } = yield* dialer(target, settings.protocol)
      return `connected to ${target.url} with MQTT ${client.options.protocolVersion === 5 ? "5" : "3.1.1"}`
    }),
  )

const checkApi = (url: Redacted.Redacted, settings: MqttApiSettings) =>
  Check.make(
    "mqtt_api",
    "Check that the API is running, and the url, key, secret and ca_file in [mqtt_api].",
    Effect.gen(function* () {
      const client = yield* makeClient(url, settings)
      // Unlike the status and the OpenAPI document, this route always needs the key.
      const target = "/api/v5/nodes"
      const { status, contentType } = yield* client.send(
        { method: "GET", target, route: target },
        1024 * 1024,
      )
      if (status === 200 && contentType.includes("json")) return `${client.url} accepts the login`
      const outcome =
        status === 401 || status === 403 ? "refused the login" : "did not answer as a management API"
      return yield* new StartupError({ message: `${client.url} ${outcome} (${status} for ${target})` })
    }),
  )

const checkEmbeddedPort = ({ http }: Settings["Service"], { host, port }: MqttSettings) =>
  port !== 0 && port === http.port && host === http.host
    ? Effect.succeed([
        Check.failed("mqtt port", `${host}:${port} is the HTTP port too`, "Choose another with --mqtt-port."),
      ])
    : checkPort(
        "mqtt port",
        { host, port },
        "Choose another with --mqtt-port, or use the broker there with --mqtt.",
      )

const checkEmbeddedTls = (settings: MqttSettings) =>
  Check.make(
    "mqtt tls",
    "See TLS in docs/operations.md.",
    Effect.flatMap(readListenerTls(settings), ({ cert }) =>
      describeCertificate("mqtt", cert, settings.behind_tls_proxy),
    ),
  )

export const checkMqtt = Effect.flatMap(Settings, (settings) => {
  const mqtt = mqttSettings.from(settings)
  const api = mqttApiSettings.from(settings)
  return Check.all([
    usesEmbeddedBroker(settings) ? checkEmbeddedPort(settings, mqtt) : Check.none,
    usesEmbeddedBroker(settings) ? checkEmbeddedTls(mqtt) : Check.none,
    mqtt.url ? checkBroker(mqtt.url, mqtt) : Check.none,
    api.url ? checkApi(api.url, api) : Check.none,
  ])
})
