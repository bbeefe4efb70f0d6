// One Schema for the file, the environment and the flags. The configuration reference derives from it.
import * as Context from "effect/Context"
import * as Schema from "effect/Schema"
import * as Field from "../schema/Field.ts"
import { MailboxSettings } from "./mailbox.ts"
import { Mq9Settings } from "./mq9.ts"
import { MqttSettings } from "./mqtt.ts"
import { MqttApiSettings } from "./mqttApi.ts"
import { StoreSettings } from "./nats.ts"
import { RocketMqSettings } from "./rocketmq.ts"
import { Secret, section } from "./section.ts"

export const protocolVersions = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26"] as const

const mebibyte = 1024 * 1024
const Names = Schema.Array(Schema.NonEmptyString)

export const SettingsSchema = Schema.Struct({
  data_dir: Field.optional(
    Schema.NonEmptyString,
    "Where state is kept. Defaults to `mqdesk` in the user's data directory.",
  ),
  operator_key: Field.optional(Secret, "A bearer secret with full access, under the name `operator`."),
  http: section({
    host: Field.withDefault(Schema.NonEmptyString, "127.0.0.1", "The address to listen on."),
    port: Field.withDefault(Field.intBetween(0, 65535), 8080, "The port to listen on; 0 picks a free one."),
    allowed_hosts: Field.withDefault(
      Names,
      [],
      "Names by which clients reach the service, beside `localhost`, IP addresses and `http.host`. `*` allows any.",
    ),
    allowed_origins: Field.withDefault(
      Names,
      [],
      "Browser origins that may call the service, beside its own and loopback ones.",
    ),
    shutdown_grace_seconds: Field.withDefault(
      Field.intBetween(0, 600),
      10,
      "How long calls in flight may take to finish when the service stops.",
    ),
  }),
  mcp: section({
    enabled: Field.withDefault(Schema.Boolean, true, "`false` answers 404 on `/mcp`."),
    read_only: Field.withDefault(Schema.Boolean, false, "Lists and runs only read tools, for every key."),
    protocols: Field.withDefault(
      Schema.Array(Schema.Literals(protocolVersions)).check(Schema.isMinLength(1)),
      protocolVersions,
      "The revisions served. With only one, an `initialize` for any other is refused.",
    ),
  }),
  limits: section({
    calls_per_second: Field.withDefault(
      Field.positiveInt,
      200,
      "Calls a second for each key; also the largest burst.",
    ),
    call_timeout_seconds: Field.withDefault(
      Field.intBetween(1, 3600),
      30,
      "The deadline of a call that sets none of its own.",
    ),
    request_bytes: Field.withDefault(Field.positiveInt, 8 * mebibyte, "The largest request body."),
    result_bytes: Field.withDefault(Field.positiveInt, 8 * mebibyte, "The largest result."),
    batch_length: Field.withDefault(Field.positiveInt, 100, "The most messages in one JSON-RPC batch."),
  }),
  audit: section({
    max_records: Field.withDefault(
      Field.positiveInt,
      1_000_000,
      "How many records are kept of writes, and how many more of reads and refusals.",
    ),
    max_days: Field.withDefault(Field.positiveInt, 90, "How long a record is kept."),
  }),
  log: section({
    level: Field.withDefault(
      Schema.Literals(["debug", "info", "warn", "error"]),
      "info",
      "The least severe level logged.",
    ),
    format: Field.withDefault(
      Schema.Literals(["text", "json"]),
      "text",
      "The form of log lines, which go to stderr.",
    ),
  }),
  store: StoreSettings,
  mailbox: MailboxSettings,
  mq9: Mq9Settings,
  mqtt: MqttSettings,
  mqtt_api: MqttApiSettings,
  rocketmq: RocketMqSettings,
})

type Decoded = typeof SettingsSchema.Type

export class Settings extends Context.Service<Settings, Decoded & { readonly data_dir: string }>()(
  "mqdesk/config/Settings",
) {}
