import * as Schema from "effect/Schema"
import * as Field from "../../../lib/schema/Field.ts"
import { Secret } from "../../../lib/schema/section.ts"
import { clientTlsFields } from "../../../lib/tls.ts"
import * as SettingsTable from "../../../toolkit/SettingsTable.ts"

// No message quotes the URL, since someone may have put a secret in it.
const urlProblem = (text: string): string | undefined => {
  const url = URL.parse(text)
  if (url?.protocol !== "http:" && url?.protocol !== "https:")
    return "expected a URL such as http://host:18083"
  return /[@?#]/.test(text)
    ? "leave credentials and any query out of the URL, and set mqtt_api.key and mqtt_api.secret"
    : undefined
}

export const mqttApiSettings = SettingsTable.make("mqtt_api", {
  url: Field.optional(
    Schema.RedactedFromValue(Schema.String.check(Schema.makeFilter(urlProblem))),
    "An outside broker's EMQX-style management API, such as `http://host:18083`.",
  ),
  key: Field.optional(Secret, "The API key for that management API."),
  secret: Field.optional(Secret, "The key's secret. With no `mqtt_api.key`, it is sent as a bearer token."),
  ca_file: clientTlsFields().ca_file,
})

export type MqttApiSettings = SettingsTable.Values<typeof mqttApiSettings>
