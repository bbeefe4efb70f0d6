// Mosquitto checks the right to subscribe only when a client subscribes. The subscription then lasts as long as its
// session, through any disconnection, and by default every client may receive every topic. That default is shared by
// all users, so a withdrawn filter gets a receive denial instead, in a role just below the user's rules.
import * as Effect from "effect/Effect"
import type { ToolError } from "../../../toolkit/ToolError.ts"
import { withoutPrefix } from "../namespace.ts"
import { contains, intersection } from "../topics.ts"
import {
  type Account,
  type Acl,
  allowedByDefault,
  assignRole,
  findAcls,
  getAccount,
  otherAclsOf,
  roleOf,
  rolePriority,
  storeRole,
  withdrawnRoleOf,
} from "./accounts.ts"
import { withSys } from "./acls.ts"
import { change } from "./dynamicSecurity.ts"
import type { Link } from "./Link.ts"

const receive = "publishClientReceive"
const withdrawnRolePriority = rolePriority - 1
/** Below every exception. */
const withdrawnPriority = 0

/** The filters within which these ACLs let a client subscribe. */
const subscribable = (acls: ReadonlyArray<Acl>) =>
  acls
    .filter(({ acltype, allow }) => allow && acltype.startsWith("subscribe"))
    .flatMap(({ topic }) => withSys(withoutPrefix(topic)))

const overlaps = (filter: string, others: ReadonlyArray<string>) =>
  others.flatMap((other) => intersection(filter, other) ?? [])

/** Denies the withdrawn filters, but for what the user's other ACLs and the defaults let it subscribe to and receive. */
export const withdrawalAcls = (
  withdrawn: ReadonlyArray<string>,
  others: ReadonlyArray<Acl>,
  defaults: ReadonlySet<string>,
): Array<Acl> => {
  const stillGranted = defaults.has("subscribe")
    ? withdrawn
    : subscribable(others).flatMap((filter) => overlaps(filter, withdrawn))
  const exceptions = [
    ...others
      .filter(({ acltype }) => acltype === receive)
      .flatMap(({ topic, allow }) => overlaps(topic, stillGranted).map((part) => ({ topic: part, allow }))),
    ...(defaults.has(receive) ? stillGranted.map((topic) => ({ topic, allow: true })) : []),
  ]
  // Of several ACLs with one topic, only the first can decide.
  const decisive = [...Map.groupBy(exceptions, ({ topic }) => topic).values()].flatMap((same) =>
    same.slice(0, 1),
  )
  const decided = new Set(decisive.map(({ topic }) => topic))
  return [
    ...decisive.map((each, index) => ({ ...each, acltype: receive, priority: decisive.length - index })),
    ...withdrawn.flatMap((topic) => [
      ...(decided.has(topic) ? [] : [{ acltype: receive, topic, allow: false, priority: withdrawnPriority }]),
      // Unsubscribing is harmless, and this ACL remembers the filter even while an exception covers all of it.
      { acltype: "unsubscribePattern", topic, allow: true, priority: withdrawnPriority },
    ]),
  ]
}

const withdrawnBy = (acls: ReadonlyArray<Acl> = []) =>
  acls.filter(({ acltype }) => acltype === "unsubscribePattern").map(({ topic }) => topic)

/** Adds to the user's withdrawn filters, and works out the exceptions afresh. Says whether there are any such filters. */
const withdraw = Effect.fnUntraced(function* (
  link: Link,
  username: string,
  filters: ReadonlyArray<string>,
  otherAcls: Effect.Effect<ReadonlyArray<Acl>, ToolError>,
) {
  const rolename = withdrawnRoleOf(username)
  const withdrawn = [...new Set([...withdrawnBy(yield* findAcls(link, rolename)), ...filters])].toSorted()
  if (withdrawn.length === 0) return false
  yield* storeRole(link, rolename, withdrawalAcls(withdrawn, yield* otherAcls, yield* allowedByDefault(link)))
  return true
})

const ownAcls = (link: Link, username: string) =>
  Effect.map(findAcls(link, roleOf(username)), (acls) => acls ?? [])

/** Call it before the user's ACLs become `next`, so that there is no gap. Says whether `next` withdraws a filter. */
export const prepareForAcls = Effect.fnUntraced(function* (
  link: Link,
  account: Account,
  next: ReadonlyArray<Acl>,
) {
  const { username } = account
  const before = subscribable(yield* ownAcls(link, username))
  const kept = subscribable(next)
  const lost = before.filter((filter) => !kept.some((other) => contains(other, filter)))
  if (yield* withdraw(link, username, lost, otherAclsOf(link, account)))
    yield* assignRole(link, account, withdrawnRoleOf(username), withdrawnRolePriority)
  return lost.length > 0
})

/** A deleted user's sessions stay at the broker, where a later user of its name would resume them. */
export const prepareForDeletion = Effect.fnUntraced(function* (link: Link, username: string) {
  const others = yield* otherAclsOf(link, yield* getAccount(link, username))
  const lost = subscribable([...(yield* ownAcls(link, username)), ...others])
  yield* withdraw(link, username, lost, Effect.succeed([]))
})

/** Creates a user, who can't log in before it has the denials that an earlier user of its name left. */
export const createUser = Effect.fnUntraced(function* (link: Link, username: string, password: string) {
  const rolename = withdrawnRoleOf(username)
  if ((yield* findAcls(link, rolename)) === undefined)
    return yield* change(link, { command: "createClient", username, password })
  // Not through createClient's `roles`: Mosquitto 2.0 would keep a dangling pointer if the role were deleted.
  yield* change(link, { command: "createClient", username })
  yield* assignRole(link, { username, roles: [], groups: [] }, rolename, withdrawnRolePriority)
  yield* change(link, { command: "setClientPassword", username, password })
})
