// The resource server on the wire: its metadata (RFC 9728) and its challenges (RFC 6750).
import * as Effect from "effect/Effect"
import * as HttpServerResponse from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import { tokenNamePrefix } from "../access/oauth/claims.ts"
import { ownerTagOf } from "../access/oauth/owners.ts"
import { refetchAfterMs } from "../access/oauth/signingKeys.ts"
import { makeVerifier } from "../access/oauth/verifier.ts"
import { Scopes } from "../access/Scopes.ts"
import { Settings } from "../config/Settings.ts"
import { Views } from "../runtime/Views.ts"
import { may } from "../toolkit/Caller.ts"
import { addPublicRoute } from "../toolkit/Http.ts"
import { OAuth } from "./OAuth.ts"
import { refusal } from "./refusal.ts"

const wellKnown = "/.well-known/oauth-protected-resource"

// The metadata is public, and clients in browsers read it.
const anyOrigin = { "access-control-allow-origin": "*", "access-control-allow-headers": "*" }

const keysUnavailable = refusal(
  503,
  "SERVICE_UNAVAILABLE",
  "The service can't read the issuer's keys to check this token. Retry shortly.",
  { "retry-after": String(refetchAfterMs / 1000) },
)

const make = Effect.fnUntraced(function* (issuer: string, resource: string) {
  const { oauth } = yield* Settings
  const { operator } = yield* Scopes
  const views = yield* Views
  const ownerTag = yield* ownerTagOf(oauth.inherit_from ?? issuer)
  const verify = yield* makeVerifier(oauth, issuer, oauth.audience ?? resource, ownerTag)

  const { origin, pathname } = new URL(resource)
  const metadataPath = `${wellKnown}${pathname === "/" ? "" : pathname}` as const
  const named = (scopes: Iterable<string>) => Array.from(scopes, (scope) => oauth.scope_prefix + scope)

  const metadata = HttpServerResponse.jsonUnsafe(
    {
      resource,
      resource_name: "mqdesk",
      authorization_servers: [issuer],
      scopes_supported: named(oauth.initial_scopes),
      bearer_methods_supported: ["header"],
    },
    { headers: anyOrigin },
  )
  for (const path of new Set([wellKnown, `${wellKnown}/mcp`, metadataPath] as const)) {
    yield* addPublicRoute("GET", path, metadata)
    yield* addPublicRoute("OPTIONS", path, HttpServerResponse.empty({ headers: anyOrigin }))
  }

  const challenge = (details: Record<string, string>, scopes: Iterable<string> = oauth.initial_scopes) =>
    `Bearer ${Object.entries({
      ...details,
      scope: named(scopes).join(" "),
      resource_metadata: origin + metadataPath,
    })
      .map(([name, value]) => `${name}="${value}"`)
      .join(", ")}`

  const invalid = (reason: string) =>
    refusal(401, "UNAUTHORIZED", `${reason} Get a new token for ${resource} from ${issuer}.`, {
      "www-authenticate": challenge({ error: "invalid_token", error_description: reason }),
    })

  const noScope = refusal(
    403,
    "FORBIDDEN",
    `The token has no scope of this service. Ask ${issuer} for one, such as ${named(oauth.initial_scopes).join(", ")}.`,
    { "www-authenticate": challenge({ error: "insufficient_scope" }) },
  )

  return OAuth.of({
    admit: (token) =>
      verify(token).pipe(
        Effect.mapError((error) =>
          error._tag === "InvalidToken" ? invalid(error.message) : keysUnavailable,
        ),
        Effect.flatMap((caller) => (caller.scopes.size > 0 ? Effect.succeed(caller) : Effect.fail(noScope))),
      ),
    noCredentials: refusal(
      401,
      "UNAUTHORIZED",
      `Send an API key, or an access token from ${issuer}, as \`Authorization: Bearer <secret>\`.`,
      { "www-authenticate": challenge({ realm: "mqdesk" }) },
    ),
    wrongCredentials: invalid("This is neither a valid API key nor a JWT."),
    stepUp: (caller, name) => {
      if (!caller.name.startsWith(tokenNamePrefix)) return undefined
      const tool = views.of({ caller: operator, options: {} }).tools.get(name)?.item
      if (tool === undefined || tool.scope === "any" || caller.scopes.has(tool.scope)) return undefined
      // The scopes already held are named too, for clients that ask for only what the challenge says.
      const scopes = new Set([...caller.scopes, tool.scope])
      return may({ ...caller, scopes }, tool.scope, tool.access)
        ? challenge({ error: "insufficient_scope" }, scopes)
        : undefined
    },
  })
})

export const layer = (issuer: string, resource: string) => Layer.effect(OAuth, make(issuer, resource))
