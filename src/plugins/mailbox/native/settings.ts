import * as Schema from "effect/Schema"
import { natsConnection } from "../../../lib/nats/settings.ts"
import * as Field from "../../../lib/schema/Field.ts"
import * as SettingsTable from "../../../toolkit/SettingsTable.ts"

export const mq9Settings = SettingsTable.make("mq9", {
  ...natsConnection("Answers native mq9 requests, `$mq9.AI.*`, on this NATS system."),
  base64_payloads: Field.withDefault(
    Schema.Boolean,
    false,
    "Returns every payload as base64, which the mq9 SDKs expect. Otherwise text comes as text.",
  ),
  max_in_flight: Field.withDefault(
    Field.positiveInt,
    1024,
    "Maximum number of requests of each command that one replica works on at once. It refuses more.",
  ),
})
