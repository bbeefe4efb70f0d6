// Rules by user name. Mosquitto has none by client id, and none for everyone.
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Schema from "effect/Schema"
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
  deleteOwnRole,
  findAcls,
  getAccount,
  hasOwnRole,
  listAccounts,
  lockOutError,
  roleOf,
} from "./accounts.ts"
import { NewRule, Rule, toAcls, toRules } from "./acls.ts"
import { change } from "./dynamicSecurity.ts"
import type { Link } from "./Link.ts"

/** Above an operator's roles, which have -1 unless given more. */
const rolePriority = 1000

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
})

const toRow = (account: Account, acls: ReadonlyArray<Acl> = []) => ({
  username: account.username,
  rules: hasOwnRole(account) ? toRules(acls) : [],
  other_roles: account.roles
    .map(({ rolename }) => rolename)
    .filter((name) => name !== roleOf(account.username)),
  groups: account.groups.map(({ groupname }) => groupname),
})

const storeRules = Effect.fnUntraced(function* (link: Link, account: Account, wanted: ReadonlyArray<Rule>) {
  const { username } = account
  const rolename = roleOf(username)
  const acls = toAcls(wanted)
  const stored = findAcls(link, username)
  yield* change(
    link,
    { command: (yield* stored) === undefined ? "createRole" : "modifyRole", rolename, acls },
    Effect.map(stored, (now) => now !== undefined && Equal.equals(toRules(now), toRules(acls))),
  )
  if (hasOwnRole(account)) return
  yield* change(
    link,
    { command: "addClientRole", username, rolename, priority: rolePriority },
    Effect.map(getAccount(link, username), hasOwnRole),
  )
})

/** Checks every entry before it changes any. */
const storeAll = Effect.fnUntraced(function* (
  link: Link,
  entries: ReadonlyArray<typeof Entry.Type>,
  mode: "add" | "replace",
) {
  const checked = new Map<string, readonly [Account, ReadonlyArray<Rule>]>()
  for (const { username, rules: wanted } of entries) {
    if (username === link.username && wanted.some(({ permission }) => permission === "deny"))
      yield* lockOutError("a deny rule for")
    const account = yield* getAccount(link, username)
    if (mode === "add" && (hasOwnRole(account) || checked.has(username))) {
      const message = `${quote(username)} already has rules, so nothing was added`
      yield* apiError("conflict", "ALREADY_EXISTS", message, "Replace them with PUT.")
    }
    checked.set(username, [account, wanted])
  }
  for (const [account, wanted] of checked.values()) yield* storeRules(link, account, wanted)
})

const userRulesPath = `${rulesPath}/users` as const
const oneUserRulesPath = `${userRulesPath}/{username}` as const
const ifNoRuleMatches =
  "If no rule matches, the user's other roles and groups decide, then Mosquitto's default access, which denies unless an operator changed it."

export const ruleRoutes = (link: Link) => [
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
      return pageOf(
        found,
        query,
        (account) => toRow(account, acls.get(roleOf(account.username))),
        found.length,
      )
    }),
  }),
  route({
    method: "POST",
    path: userRulesPath,
    description: `Add access rules for existing users who have none yet. ${ifNoRuleMatches}`,
    body: Schema.Array(Entry).check(Schema.isBetweenLength(1, 100)),
    handler: ({ body }) => storeAll(link, body, "add"),
  }),
  route({
    method: "GET",
    path: oneUserRulesPath,
    description: `Read a user's access rules. ${ifNoRuleMatches}`,
    params,
    success: UserRules,
    handler: ({ username }) => Effect.zipWith(getAccount(link, username), findAcls(link, username), toRow),
  }),
  route({
    method: "PUT",
    path: oneUserRulesPath,
    description: `Replace a user's access rules. This may disconnect the user. ${ifNoRuleMatches}`,
    params,
    body: Entry,
    handler: ({ username, body }) =>
      body.username === username
        ? storeAll(link, [body], "replace")
        : Effect.fail(invalidArguments("body.username: must be the same as in the path")),
  }),
  route({
    method: "DELETE",
    path: oneUserRulesPath,
    description: "Delete a user's access rules, which disconnects the user.",
    params,
    handler: ({ username }) => Effect.andThen(getAccount(link, username), deleteOwnRole(link, username)),
  }),
]
