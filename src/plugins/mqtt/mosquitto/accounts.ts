// Mosquitto's accounts and roles, as far as the routes need them. No password or hash is ever decoded.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { ToolError } from "../../../toolkit/ToolError.ts"
import { apiError } from "../rest/route.ts"
import { query, change } from "./dynamicSecurity.ts"
import type { Link } from "./Link.ts"

const Account = Schema.Struct({
  username: Schema.String,
  /** The only client id that it may log in with. */
  clientid: Schema.optionalKey(Schema.String),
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

/** Above an operator's roles, which have -1 unless given more. */
export const rolePriority = 1000

/** Rules live in a role of the user's own, so that an operator's roles are never edited. */
export const roleOf = (username: string) => `mqdesk/${username}`

/** Stops former subscriptions that an operator's role would still let the user receive. */
export const withdrawnRoleOf = (username: string) => `mqdesk-withdrawn/${username}`

/** Names a role and a group. Only through a group can a role come after those of the user's other groups. */
export const fallbackOf = (username: string) => `mqdesk-fallback/${username}`

/** Below an operator's groups, which have -1 unless given more. */
const fallbackPriority = -1000

const hasGroup = ({ groups }: Account, name: string) => groups.some(({ groupname }) => groupname === name)

export const hasFallback = (account: Account) => hasGroup(account, fallbackOf(account.username))

export const otherGroupsOf = ({ username, groups }: Account) =>
  groups.map(({ groupname }) => groupname).filter((name) => name !== fallbackOf(username))

export const hasRole = ({ roles }: Account, name: string) => roles.some(({ rolename }) => rolename === name)

export const hasOwnRole = (account: Account) => hasRole(account, roleOf(account.username))

/** The names of the roles that an operator gave, in the order in which Mosquitto checks them. */
export const otherRolesOf = ({ username, roles }: Account) =>
  roles
    .map(({ rolename }) => rolename)
    .filter((name) => name !== roleOf(username) && name !== withdrawnRoleOf(username))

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

export const findAcls = (link: Link, rolename: string) =>
  query(link, { command: "getRole", rolename }, Schema.Struct({ role: Role })).pipe(
    Effect.map(({ role }) => role.acls),
    orUndefined,
  )

const Group = Schema.Struct({ group: Schema.Struct({ roles: Account.fields.roles }) })

const rolesOfGroup = (link: Link, groupname: string) =>
  Effect.map(query(link, { command: "getGroup", groupname }, Group), ({ group }) =>
    group.roles.map(({ rolename }) => rolename),
  )

/** The ACLs of the user's other roles and then of its groups, in the order in which Mosquitto checks them. */
export const otherAclsOf = Effect.fnUntraced(function* (link: Link, account: Account) {
  const inherited = yield* Effect.forEach(otherGroupsOf(account), (name) => rolesOfGroup(link, name))
  const lists = yield* Effect.forEach([...otherRolesOf(account), ...inherited.flat()], (name) =>
    findAcls(link, name),
  )
  return lists.flatMap((acls) => acls ?? [])
})

/** The types of access that Mosquitto allows where no ACL matches. */
export const allowedByDefault = (link: Link) =>
  query(
    link,
    { command: "getDefaultACLAccess" },
    Schema.Struct({ acls: Schema.Array(Schema.Struct({ acltype: Schema.String, allow: Schema.Boolean })) }),
  ).pipe(Effect.map(({ acls }) => new Set(acls.filter(({ allow }) => allow).map(({ acltype }) => acltype))))

const fingerprint = (acls: ReadonlyArray<Acl>) =>
  acls
    .map(({ acltype, topic, allow, priority }) => `${acltype} ${allow} ${priority} ${topic}`)
    .toSorted()
    .join("\n")

/** Creates the role or replaces its ACLs. */
export const storeRole = Effect.fnUntraced(function* (
  link: Link,
  rolename: string,
  acls: ReadonlyArray<Acl>,
) {
  const stored = findAcls(link, rolename)
  const isWanted = (found: ReadonlyArray<Acl> | undefined) =>
    found !== undefined && fingerprint(found) === fingerprint(acls)
  const before = yield* stored
  if (isWanted(before)) return
  const command = before === undefined ? "createRole" : "modifyRole"
  yield* change(link, { command, rolename, acls }, Effect.map(stored, isWanted))
})

/** Gives the user the role, unless it has it. That disconnects the user. */
export const assignRole = (link: Link, account: Account, rolename: string, priority: number) =>
  hasRole(account, rolename)
    ? Effect.void
    : change(
        link,
        { command: "addClientRole", username: account.username, rolename, priority },
        Effect.map(getAccount(link, account.username), (now) => hasRole(now, rolename)),
      )

/** Puts the user in the group of its fallback role, unless it is there. That disconnects the user. */
export const assignFallback = Effect.fnUntraced(function* (link: Link, account: Account) {
  const { username } = account
  const groupname = fallbackOf(username)
  const roles = yield* orUndefined(rolesOfGroup(link, groupname))
  if (roles === undefined) yield* change(link, { command: "createGroup", groupname })
  if (!roles?.includes(groupname))
    yield* change(link, { command: "addGroupRole", groupname, rolename: groupname })
  if (!hasFallback(account))
    yield* change(link, { command: "addGroupClient", groupname, username, priority: fallbackPriority })
})

export const aclsByRole = (link: Link) =>
  Effect.map(
    query(link, { command: "listRoles", verbose: true }, Schema.Struct({ roles: Schema.Array(Role) })),
    ({ roles }) => new Map(roles.map(({ rolename, acls }) => [rolename, acls])),
  )

export const deleteRole = (link: Link, rolename: string) =>
  change(
    link,
    { command: "deleteRole", rolename },
    Effect.map(findAcls(link, rolename), (acls) => acls === undefined),
  ).pipe(orUndefined, Effect.asVoid)

export const deleteFallback = (link: Link, username: string) =>
  Effect.andThen(
    orUndefined(change(link, { command: "deleteGroup", groupname: fallbackOf(username) })),
    deleteRole(link, fallbackOf(username)),
  )

export const lockOutError = (what: string) =>
  apiError(
    "permission_denied",
    "FORBIDDEN",
    `${what} mqdesk's own account could lock it out of the broker`,
    "Ask an operator to do this with mosquitto_ctrl.",
  )
