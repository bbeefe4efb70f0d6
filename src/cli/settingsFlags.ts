// Flags that stand for settings. Their values pass through the same Schema as the file's.
import * as Flag from "effect/cli/Flag"
import * as Option from "effect/Option"
import * as Config from "../config/load.ts"

type Given = Option.Option<Config.Source>

const text = (flag: string, name: string, metavar: string, description: string): Flag.Flag<Given> =>
  Flag.String(flag).pipe(
    Flag.withMetavar(metavar),
    Flag.withDescription(description),
    Flag.map((value) => Config.setting(`--${flag}`, name, value)),
    Flag.optional,
  )

const toggle = (flag: string, name: string, description: string): Flag.Flag<Given> =>
  Flag.Boolean(flag).pipe(
    Flag.withDescription(description),
    Flag.map((value) => Config.setting(`--${flag}`, name, value)),
    Flag.optional,
  )

export const configFlag = Flag.String("config").pipe(
  Flag.withMetavar("FILE"),
  Flag.withDescription("Settings file (default: mqdesk.toml, if present)"),
  Flag.optional,
)

export const stateFlags = {
  store: text("store", "store.url", "nats://…", "Keep state in NATS JetStream, in place of the data folder"),
  dataDir: text("data-dir", "data_dir", "DIR", "Where state is kept (default: the user's data directory)"),
}

const clusterSetting = (value: string) => {
  const [, name = "default", nameservers] = /^(?:([^=]+)=)?(.*)$/s.exec(value) ?? []
  return [name, { nameservers }]
}

export const brokerFlags = {
  rocketmq: Flag.String("rocketmq").pipe(
    Flag.withMetavar("NAME=HOST:PORT"),
    Flag.withDescription("A RocketMQ cluster, by its NameServer; repeatable"),
    Flag.atLeast(0),
    Flag.map((values): Given =>
      Option.some(
        Config.setting("--rocketmq", "rocketmq.clusters", Object.fromEntries(values.map(clusterSetting))),
      ),
    ),
  ),
  nats: text("nats", "nats.url", "URL", "A NATS system to operate"),
  mqttApi: text("mqtt-api", "mqtt_api.url", "URL", "That broker's EMQX-style management API"),
  mqtt: text("mqtt", "mqtt.url", "URL", "An outside MQTT broker, in place of the embedded one"),
}

export const serviceFlags = {
  host: text("host", "http.host", "ADDRESS", "Address to listen on (default: 127.0.0.1)"),
  port: text("port", "http.port", "PORT", "Port to listen on (default: 8080)"),
  mqttPort: text("mqtt-port", "mqtt.port", "PORT", "The embedded MQTT broker's port (default: 1883)"),
  serveMq9: text("serve-mq9", "mq9.url", "nats://…", "Answer native mq9 requests on this NATS system"),
  readOnly: toggle("read-only", "mcp.read_only", "List and run only read tools"),
}

export const loadSettings = (input: {
  readonly config: Option.Option<string>
  readonly settings: Readonly<Record<string, Given>>
}) =>
  Config.load({
    file: Option.getOrUndefined(input.config),
    environment: process.env,
    flags: Object.values(input.settings).flatMap(Option.toArray),
  })
