// An API key as it is stored, and the secrets that go with it.
import { hash, randomBytes } from "node:crypto"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as SchemaTransformation from "effect/SchemaTransformation"
import { Role } from "../toolkit/Caller.ts"

const Timestamp = Schema.String.check(Schema.makeFilter((text: string) => !Number.isNaN(Date.parse(text))))

const Fields = Schema.Struct({
  name: Schema.String,
  api_key: Schema.String,
  secret_hash: Schema.String.check(Schema.isPattern(/^[0-9a-f]{64}$/)),
  role: Role,
  /** Null for every scope, those that a later version adds included. One that no plugin declares grants nothing. */
  scopes: Schema.NullOr(Schema.Array(Schema.String)),
  clusters: Schema.NullOr(Schema.Array(Schema.String)),
  /** `PLUGIN:PATTERN` entries, if the key is confined. */
  allow: Schema.optionalKey(Schema.Array(Schema.String)),
  /** The agent names that it holds beside its own. */
  agents: Schema.optionalKey(Schema.Array(Schema.String)),
  /** What it owns things as. A key from 0.1.0 has none, and owns them by its name. */
  owner: Schema.optionalKey(Schema.String),
  created_at: Schema.String,
  rotated_at: Schema.optionalKey(Timestamp),
  expires_at: Schema.optionalKey(Timestamp),
})

type JsonRecord = typeof JsonRecord.Type
const JsonRecord = Schema.Record(Schema.String, Schema.Json)

/**
 * 0.1.0 called the hash `secret_sha256`, and can't read a key without that field. A key is never written with it,
 * since 0.1.0 would accept the key and ignore its `allow`, `owner` and `expires_at`.
 */
const withHashRenamed = ({ secret_sha256, ...key }: JsonRecord): JsonRecord =>
  secret_sha256 === undefined ? key : { secret_hash: secret_sha256, ...key }

/** An unknown field may be a damaged `allow` or `expires_at`, or a later version's limit, so it makes a key unreadable. */
const KnownFields = JsonRecord.check(
  Schema.makeFilter((key) => Object.keys(key).every((field) => Object.hasOwn(Fields.fields, field))),
)

export const StoredKey = JsonRecord.pipe(
  Schema.decodeTo(
    KnownFields,
    SchemaTransformation.transform({ decode: withHashRenamed, encode: (key) => key }),
  ),
  Schema.decodeTo(Fields),
)
export type StoredKey = typeof StoredKey.Type

export interface IssuedKey {
  readonly name: string
  readonly api_key: string
  readonly api_secret: Redacted.Redacted
}

export const ownerOf = (key: StoredKey): string => key.owner ?? key.name

export const expiryOf = ({ expires_at }: StoredKey): number =>
  expires_at === undefined ? Infinity : Date.parse(expires_at)

// A secret has 256 random bits, so a fast hash protects it as well as a slow one would.
export const digest = (secret: string): Buffer => hash("sha256", secret, "buffer")

/** A secret names its key, so that a bearer is found without searching by anything secret. */
export const apiKeyOf = (secret: string): string => secret.slice(4, 20)

export const mint = (name: string) => {
  const api_key = randomBytes(8).toString("hex")
  const secret = `mqd_${api_key}_${randomBytes(32).toString("hex")}`
  return {
    stored: { api_key, secret_hash: digest(secret).toString("hex") },
    issued: { name, api_key, api_secret: Redacted.make(secret) },
  }
}
