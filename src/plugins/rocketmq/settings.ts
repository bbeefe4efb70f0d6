import * as Schema from "effect/Schema"
import * as Field from "../../lib/schema/Field.ts"
import { Secret } from "../../lib/schema/section.ts"
import { clientTlsFields } from "../../lib/tls.ts"
import * as Clusters from "../../toolkit/Clusters.ts"
import * as SettingsTable from "../../toolkit/SettingsTable.ts"

const address = String.raw`\s*(\[[\da-fA-F:.]+\]|[\w.-]+):\d{1,5}\s*`

const NameServers = Schema.String.check(
  Schema.isPattern(new RegExp(`^${address}([;,]${address})*[;,]?$`), {
    message: "expected HOST:PORT, or several joined by ;",
  }),
)

const Cluster = Schema.Struct({
  nameservers: Field.required(NameServers, "`HOST:PORT` of a NameServer, or several joined by `;`."),
  broker_cluster: Field.optional(
    Schema.NonEmptyString,
    "RocketMQ's own cluster name, to see only that one's brokers. By default, every broker that the NameServers know.",
  ),
  brokers: Field.optional(
    Schema.Array(Schema.NonEmptyString),
    "The brokers that should be running. By default, those seen in the last 7 days.",
  ),
  default: Clusters.defaultSetting,
  access_key: Field.optional(Schema.NonEmptyString, "The ACL access key, or user name."),
  secret_key: Field.optional(Secret, "The ACL secret key, or password."),
  tls: Field.withDefault(Schema.Boolean, false, "Connects with TLS and verifies the certificate."),
  ...clientTlsFields(),
}).check(
  Schema.makeFilter(
    (cluster) =>
      (cluster.access_key === undefined) === (cluster.secret_key === undefined) ||
      "set both access_key and secret_key, or neither",
  ),
  Schema.makeFilter(
    (cluster) =>
      cluster.tls ||
      (cluster.ca_file ?? cluster.cert_file) === undefined ||
      "ca_file and cert_file need tls = true",
  ),
)
export type ClusterSettings = typeof Cluster.Type

/** A key names these clusters as `rocketmq:main`, or just `main`. */
export const clusterNaming: Clusters.Naming = { broker: "rocketmq", ownsBareNames: true }

export const rocketMqSettings = SettingsTable.make("rocketmq", {
  clusters: Clusters.setting(Cluster),
  change_planning: Field.withDefault(
    Schema.Boolean,
    false,
    "Serves the five plan tools, which change nothing.",
  ),
  lag_threshold: Field.withDefault(
    Field.positiveInt,
    1000,
    "The total lag above which a diagnosis calls a group behind.",
  ),
  request_timeout_seconds: Field.withDefault(
    Field.intBetween(1, 120),
    5,
    "How long one NameServer or broker may take to answer.",
  ),
  max_sessions: Field.withDefault(
    Field.positiveInt,
    8,
    "Uncached queries that may run on one cluster at once. Others wait, within their deadline.",
  ),
  cache_entries: Field.withDefault(
    Field.intBetween(0, 100_000),
    256,
    "Query results kept; 0 turns the cache off.",
  ),
  cache_ttl_ms: Field.optional(
    Field.intBetween(0, 600_000),
    "Replaces each query's own lifetime of 1 to 5 seconds; 0 turns the cache off.",
  ),
})

export type RocketMqSettings = SettingsTable.Values<typeof rocketMqSettings>
