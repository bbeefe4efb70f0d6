import * as Command from "effect/cli/Command"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { FirstKey } from "../access/FirstKey.ts"
import * as App from "../app.ts"
import { Listener } from "../http/Listener.ts"
import { MqttEndpoint } from "../plugins/mqtt/MqttEndpoint.ts"
import { brokerFlags, configFlag, loadSettings, serviceFlags, stateFlags } from "./settingsFlags.ts"

const clientSettings = (url: string, secret: Redacted.Redacted) => {
  const mqdesk = { type: "http", url, headers: { Authorization: `Bearer ${Redacted.value(secret)}` } }
  return `Paste this into your MCP client's settings:\n${JSON.stringify({ mcpServers: { mqdesk } }, null, 2)}`
}

const announce = Effect.gen(function* () {
  const url = `${(yield* Listener).url}/mcp`
  const mqtt = yield* MqttEndpoint
  const firstKey = yield* FirstKey
  const secret = yield* firstKey.claim
  if (secret !== undefined) {
    yield* Console.log(`The administrator key is in ${firstKey.file}`)
    // Anything but a terminal may be a log.
    if (process.stdout.isTTY) yield* Console.log(clientSettings(url, secret))
  }
  if (mqtt.url !== undefined)
    yield* Console.log(`MQTT: ${mqtt.embedded ? "embedded broker on" : "outside broker at"} ${mqtt.url}`)
  yield* Console.log(`mqdesk is ready at ${url}`)
})

export const serve = <E>(extension: App.Extension<E>) =>
  Command.make(
    "serve",
    { config: configFlag, settings: { ...serviceFlags, ...stateFlags, ...brokerFlags } },
    Effect.fnUntraced(function* (input) {
      const settings = yield* loadSettings(input)
      return yield* Effect.provide(Effect.andThen(announce, Effect.never), App.layer(settings, extension))
    }),
  ).pipe(
    Command.withDescription("Serve MCP over HTTP"),
    Command.withExamples([
      { command: "mqdesk serve", description: "Start with the embedded MQTT broker" },
      {
        command: "mqdesk serve --mqtt mqtt://127.0.0.1:1883 --read-only",
        description: "Watch an outside broker",
      },
    ]),
  )
