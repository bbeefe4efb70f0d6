// Mosquitto's accounts and roles, as far as the routes need them. No password or hash is ever decoded.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { ToolError } from "../../../toolkit/ToolError.ts"
import { apiError } from "../rest/route.ts"
import { query, change } from "./dynamicSecurity.ts"
import type { Link } from "./Link.ts"

const Account = Schema.Struct({
  username: Schema.String,
  disabled: Schema.optionalKey(Schema.Boolean),
  roles: Schema.Array(Schema.Struct({ rolename: Schema.String })),
  groups: Schema.Array(Schema.Struct({ groupname: Schema.String })),
})
export type Account = typeof Account.Type

const Acl = Schema.Struct({
  acltype: Schema.String,
  topic: Schema.String,
  allow: Schema.Boolean,
  priority: Schema.Int,
})
export type Acl = typeof Acl.Type

const Role = Schema.Struct({ rolename: Schema.String, acls: Schema.Array(Acl) })

/** Rules live in a role of the user's own, so that an operator's roles are never edited. */
export const roleOf = (username: string) => `mqdesk/${username}`

export const hasOwnRole = ({ username, roles }: Account) =>
  roles.some(({ rolename }) => rolename === roleOf(username))

const orUndefined = <A>(lookup: Effect.Effect<A, ToolError>) =>
  Effect.catchIf(
    lookup,
    ({ code }) => code === "not_found",
    () => Effect.undefined,
  )

export const getAccount = (link: Link, username: string) =>
  Effect.map(
    query(link, { command: "getClient", username }, Schema.Struct({ client: Account })),
    ({ client }) => client,
  )

export const listAccounts = (link: Link) =>
  Effect.map(
    query(link, { command: "listClients", verbose: true }, Schema.Struct({ clients: Schema.Array(Account) })),
    ({ clients }) => clients,
  )

export const findAcls = (link: Link, username: string) =>
  query(link, { command: "getRole", rolename: roleOf(username) }, Schema.Struct({ role: Role })).pipe(
    Effect.map(({ role }) => role.acls),
    orUndefined,
  )

export const aclsByRole = (link: Link) =>
  Effect.map(
    query(link, { command: "listRoles", verbose: true }, Schema.Struct({ roles: Schema.Array(Role) })),
    ({ roles }) => new Map(roles.map(({ rolename, acls }) => [rolename, acls])),
  )

export const deleteOwnRole = (link: Link, username: string) =>
  change(
    link,
    { command: "deleteRole", rolename: roleOf(username) },
    Effect.map(findAcls(link, username), (acls) => acls === undefined),
  ).pipe(orUndefined, Effect.asVoid)

export const lockOutError = (what: string) =>
  apiError(
    "permission_denied",
    "FORBIDDEN",
    `${what} mqdesk's own account could lock it out of the broker`,
    "Ask an operator to do this with mosquitto_ctrl.",
  )
