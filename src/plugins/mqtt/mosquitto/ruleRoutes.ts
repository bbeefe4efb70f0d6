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
  assignRole,
  deleteOwnRole,
  findAcls,
  getAccount,
  hasOwnRole,
  listAccounts,
  lockOutError,
  otherRolesOf,
  roleOf,
  rolePriority,
  storeRole,
} from "./accounts.ts"
import { NewRule, Rule, toAcls, toRules } from "./acls.ts"
import { change } from "./dynamicSecurity.ts"
import type { Link } from "./Link.ts"
import { prepareForAcls } from "./withdrawal.ts"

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
  other_roles: otherRolesOf(account),
  groups: account.groups.map(({ groupname }) => groupname),
})

const storeRules = Effect.fnUntraced(function* (link: Link, account: Account, wanted: ReadonlyArray<Rule>) {
  const { username } = account
  const acls = toAcls(wanted)
  const withdraws = yield* prepareForAcls(link, account, acls)
  const hasChanged = yield* storeRole(link, roleOf(username), acls)
  yield* assignRole(link, account, roleOf(username), rolePriority)
  // Mosquitto checks a client's queued messages again only when it reconnects. An empty modifyClient disconnects it.
  const narrows =
    withdraws || wanted.some(({ permission, action }) => permission === "deny" && action !== "publish")
  if (hasChanged && narrows)
    yield* change(link, { command: "modifyClient", username }, Effect.succeed(username === link.username))
})

const deleteRules = Effect.fnUntraced(function* (link: Link, username: string) {
  yield* prepareForAcls(link, yield* getAccount(link, username), [])
  yield* deleteOwnRole(link, username)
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
    handler: ({ body }) => editLock.withPermit(storeAll(link, body, "add")),
  }),
  route({
    method: "GET",
    path: oneUserRulesPath,
    description: `Read a user's access rules. ${ifNoRuleMatches}`,
    params,
    success: UserRules,
    handler: ({ username }) =>
      Effect.zipWith(getAccount(link, username), findAcls(link, roleOf(username)), toRow),
  }),
  route({
    method: "PUT",
    path: oneUserRulesPath,
    description: `Replace a user's access rules. This may disconnect the user. ${ifNoRuleMatches}`,
    params,
    body: Entry,
    handler: ({ username, body }) =>
      body.username === username
        ? editLock.withPermit(storeAll(link, [body], "replace"))
        : Effect.fail(invalidArguments("body.username: must be the same as in the path")),
  }),
  route({
    method: "DELETE",
    path: oneUserRulesPath,
    description: "Delete a user's access rules, which disconnects the user.",
    params,
    handler: ({ username }) => editLock.withPermit(deleteRules(link, username)),
  }),
]
