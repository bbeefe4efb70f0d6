import * as Schema from "effect/Schema"
import { isLoopback } from "../lib/loopback.ts"
import * as Field from "../lib/schema/Field.ts"
import { section } from "../lib/schema/section.ts"
import { Role } from "../toolkit/Caller.ts"
import type { Plugin } from "../toolkit/Plugin.ts"
import { declaredScopes, defaultScopes } from "./scopes.ts"

// No message quotes the URL, since it may hold a password.
export const SecureUrl = Schema.String.check(
  Schema.makeFilter((text: string) => {
    const url = URL.parse(text)
    const isSecure = url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback(url.hostname))
    return (
      (isSecure && !url.username && !url.password && !/[#\s"\\]/.test(text)) ||
      "expected an https URL, or an http one on loopback, without credentials or a fragment"
    )
  }),
)

const Identifier = SecureUrl.check(Schema.isPattern(/^[^?]*$/, { message: "expected a URL without a query" }))

// Public-key algorithms only: with a shared secret, whoever can check a token can make one.
const Algorithm = Schema.Literals([
  "RS256",
  "RS384",
  "RS512",
  "PS256",
  "PS384",
  "PS512",
  "ES256",
  "ES384",
  "ES512",
  "EdDSA",
  "Ed25519",
])

const Name = Schema.NonEmptyString

const fieldsFor = (scopes: ReadonlyArray<string>, initialScopes: ReadonlyArray<string>) => ({
  issuer: Field.optional(
    Identifier,
    "The authorization server, exactly as in its tokens' `iss`. Turns OAuth on.",
  ),
  resource: Field.optional(Identifier, "The URL of `/mcp` as clients reach it. Needed with `oauth.issuer`."),
  audience: Field.optional(Name, "What a token's `aud` must hold. Defaults to `oauth.resource`."),
  jwks_url: Field.optional(SecureUrl, "The issuer's public keys. By default, its metadata says where."),
  algorithms: Field.withDefault(
    Schema.Array(Algorithm).check(Schema.isMinLength(1)),
    ["RS256", "PS256", "ES256", "EdDSA", "Ed25519"],
    "The signature algorithms accepted.",
  ),
  clock_skew_seconds: Field.withDefault(Field.intBetween(0, 300), 30, "The leeway on `exp` and `nbf`."),
  scope_claim: Field.withDefault(Name, "scope", "The claim that lists a token's scopes."),
  scope_prefix: Field.withDefault(
    Schema.String.check(
      Schema.isPattern(/^[!#-[\]-~]*$/, { message: "expected ASCII without spaces, quotes or backslashes" }),
    ),
    "",
    "What the issuer puts before each scope's name, such as `mqdesk:`.",
  ),
  initial_scopes: Field.withDefault(
    Schema.Array(Schema.Literals(scopes)).check(Schema.isMinLength(1)),
    initialScopes,
    "The scopes that clients are told to ask for first.",
  ),
  role_claim: Field.withDefault(Name, "mqdesk_role", "The claim that holds a token's roles or groups."),
  roles: Field.optional(
    Schema.Record(Schema.String, Role),
    "The role for each value of that claim. Without it, the values are role names.",
  ),
  default_role: Field.withDefault(Role, "viewer", "The role of a token whose claim gives none."),
  clusters_claim: Field.withDefault(
    Name,
    "mqdesk_clusters",
    "The claim that lists a token's clusters, as for `keys create --clusters`.",
  ),
  default_clusters: Field.withDefault(
    Schema.Array(Name),
    [],
    "The clusters of a token without that claim. `*` is all.",
  ),
  allow_claim: Field.withDefault(
    Name,
    "mqdesk_allow",
    "The claim whose `PLUGIN:PATTERN` entries confine a token, as `--allow` does a key.",
  ),
  inherit_from: Field.optional(
    Identifier,
    "An earlier issuer. A token owns what the same `sub` from that issuer did.",
  ),
})

export const oauthSettings = (plugins: ReadonlyArray<Plugin>) =>
  section(
    fieldsFor(
      declaredScopes(plugins).map(({ name }) => name),
      defaultScopes(plugins),
    ),
  ).check(
    Schema.makeFilter(
      ({ issuer, resource }) =>
        (issuer === undefined) === (resource === undefined) ||
        "set both oauth.issuer and oauth.resource, or neither",
    ),
  )

export type OAuthSettings = Schema.Struct.Type<ReturnType<typeof fieldsFor>>
