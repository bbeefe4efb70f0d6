// Rules by user name. Mosquitto has none by client id, and none for everyone.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Semaphore from "effect/Semaphore"
import * as Field from "../../../lib/schema/Field.ts"
import { quote } from "../../../lib/schema/nearest.ts"
import { Paged, pageOf, pageQuery } from "../../../toolkit/rest/pages.ts"
import { invalidArguments } from "../../../toolkit/ToolError.ts"
import { Name, rulesPath } from "../rest/managementShapes.ts"
import { apiError, route } from "../rest/route.ts"
import {
  type Account,
  type Acl,
  aclsByRole,
  deleteRole,
  fallbackOf,
  findAcls,
  getAccount,
  hasFallback,
  hasOwnRole,
  hasRole,
  listAccounts,
  lockOutError,
  otherGroupsOf,
  otherRolesOf,
  roleOf,
  withdrawnRoleOf,
} from "./accounts.ts"
import { NewRule, ReceiveRule, Rule, toAcls, toReceiveRules, toRules } from "./acls.ts"
import { warnOfLeftovers } from "./leftovers.ts"
import type { Link } from "./Link.ts"
import { type SessionQuery, sessionQuery, settleSessions } from "./sessions.ts"
import { changeEndangersGroups } from "./shareGroups.ts"
import { replaceAcls } from "./withdrawal.ts"

const params = { username: Field.required(Name, "An existing user's name.") }
const rules = Field.required(
  Schema.Array(NewRule).check(Schema.isMaxLength(1000)),
  "Rules are checked in order, and the first match wins.",
)

const Entry = Schema.Struct({ ...params, rules })

const UserRules = Schema.Struct({
  username: Schema.String,
  rules: Schema.Array(Rule),
  other_roles: Schema.Array(Schema.String),
  groups: Schema.Array(Schema.String),
  receive_overrides: Field.required(
    Schema.Array(ReceiveRule),
    "What withdrawn rules left. Checked before other_roles and groups.",
  ),
  receive_fallback: Field.required(
    Schema.Array(ReceiveRule),
    "Checked last. After changing other_roles or groups, put the rules again to renew both lists.",
  ),
})

const toRow = (account: Account, roles: ReadonlyMap<string, ReadonlyArray<Acl> | undefined>) => ({
  username: account.username,
  rules: hasOwnRole(account) ? toRules(roles.get(roleOf(account.username)) ?? []) : [],
  other_roles: otherRolesOf(account),
  groups: otherGroupsOf(account),
  receive_overrides: hasRole(account, withdrawnRoleOf(account.username))
    ? toReceiveRules(roles.get(withdrawnRoleOf(account.username)))
    : [],
  receive_fallback: hasFallback(account) ? toReceiveRules(roles.get(fallbackOf(account.username))) : [],
})

const readRow = Effect.fnUntraced(function* (link: Link, username: string) {
  const account = yield* getAccount(link, username)
  const roles = yield* Effect.forEach(
    [roleOf(username), withdrawnRoleOf(username), fallbackOf(username)],
    (name) => Effect.map(findAcls(link, name), (acls) => [name, acls] as const),
  )
  return toRow(account, new Map(roles))
})

const deleteRules = Effect.fnUntraced(function* (link: Link, username: string, sessions: SessionQuery) {
  const account = yield* getAccount(link, username)
  yield* settleSessions(link, (yield* changeEndangersGroups(link, account, [])) ? [account] : [], sessions)
  const withdraws = (hasOwnRole(account) || hasFallback(account)) && (yield* replaceAcls(link, account, []))
  yield* deleteRole(link, roleOf(username))
  return withdraws
})

/** Checks every entry before it changes any. */
const storeAll = Effect.fnUntraced(function* (
  link: Link,
  entries: ReadonlyArray<typeof Entry.Type>,
  mode: "add" | "replace",
  sessions: SessionQuery,
) {
  const checked = new Map<string, readonly [Account, ReadonlyArray<Rule>]>()
  const atRisk: Array<Account> = []
  for (const { username, rules: wanted } of entries) {
    if (username === link.username && wanted.some(({ permission }) => permission === "deny"))
      yield* lockOutError("a deny rule for")
    const account = yield* getAccount(link, username)
    if (mode === "add" && (hasOwnRole(account) || checked.has(username))) {
      const message = `${quote(username)} already has rules, so nothing was added`
      yield* apiError("conflict", "ALREADY_EXISTS", message, "Replace them with PUT.")
    }
    checked.set(username, [account, wanted])
    if (yield* changeEndangersGroups(link, account, toAcls(wanted))) atRisk.push(account)
  }
  yield* settleSessions(link, atRisk, sessions)
  const narrowed = yield* Effect.filter(checked.values(), ([account, wanted]) =>
    replaceAcls(link, account, toAcls(wanted)),
  )
  return narrowed.length > 0
})

const userRulesPath = `${rulesPath}/users` as const
const oneUserRulesPath = `${userRulesPath}/{username}` as const
const ifNoRuleMatches =
  "If no rule matches, the user's other roles and groups decide, then Mosquitto's default access, which denies unless an operator changed it."

export const ruleRoutes = (link: Link, editLock: Semaphore.Semaphore) => [
  route({
    method: "GET",
    path: userRulesPath,
    description: `List each user's access rules. ${ifNoRuleMatches}`,
    query: {
      ...pageQuery,
      like_username: Field.optional(Schema.String, "Only users whose name contains this."),
    },
    success: Paged(UserRules),
    handler: Effect.fnUntraced(function* ({ query }) {
      const found = (yield* listAccounts(link)).filter(({ username }) =>
        username.includes(query.like_username ?? ""),
      )
      const acls = yield* aclsByRole(link)
      return pageOf(found, query, (account) => toRow(account, acls), found.length)
    }),
  }),
  route({
    method: "POST",
    path: userRulesPath,
    description: `Add access rules for existing users who have none yet. ${ifNoRuleMatches}`,
    body: Schema.Array(Entry).check(Schema.isBetweenLength(1, 100)),
    query: sessionQuery,
    warning: warnOfLeftovers,
    handler: ({ body, query }) => editLock.withPermit(storeAll(link, body, "add", query)),
  }),
  route({
    method: "GET",
    path: oneUserRulesPath,
    description: `Read a user's access rules. ${ifNoRuleMatches}`,
    params,
    success: UserRules,
    handler: ({ username }) => readRow(link, username),
  }),
  route({
    method: "PUT",
    path: oneUserRulesPath,
    description: `Replace a user's access rules. This may disconnect the user. ${ifNoRuleMatches}`,
    params,
    body: Entry,
    query: sessionQuery,
    warning: warnOfLeftovers,
    handler: ({ username, body, query }) =>
      body.username === username
        ? editLock.withPermit(storeAll(link, [body], "replace", query))
        : Effect.fail(invalidArguments("body.username: must be the same as in the path")),
  }),
  route({
    method: "DELETE",
    path: oneUserRulesPath,
    description: "Delete a user's access rules, which disconnects the user.",
    params,
    query: sessionQuery,
    warning: warnOfLeftovers,
    handler: ({ username, query }) => editLock.withPermit(deleteRules(link, username, query)),
  }),
]
