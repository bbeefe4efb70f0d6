// Mosquitto checks a subscription when it is made, and again only when it disconnects the client itself. An absent
// client's session keeps it, and goes to whoever gives its client id. By default every client may receive every topic.
// That default is shared, so each user that mqdesk creates or gives rules gets its own: a fallback role, checked last.
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { withoutPrefix } from "../namespace.ts"
import { contains, intersection } from "../topics.ts"
import {
  type Account,
  type Acl,
  allowedByDefault,
  assignFallback,
  assignRole,
  deleteRole,
  fallbackOf,
  findAcls,
  getAccount,
  otherAclsOf,
  roleOf,
  rolePriority,
  storeRole,
  withdrawnRoleOf,
} from "./accounts.ts"
import { toReceiveRules, withSys } from "./acls.ts"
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

export const overlaps = (filter: string, others: ReadonlyArray<string>) =>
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

const receivable = (acls: ReadonlyArray<Acl>) =>
  acls.filter(({ acltype, allow }) => allow && acltype === receive).map(({ topic }) => topic)

export const isWithin = (filters: ReadonlyArray<string>, filter: string) =>
  filters.some((other) => contains(other, filter))

/** The filters that `own` lets a client subscribe to, and `next` does not. */
export const lostBy = (own: ReadonlyArray<Acl>, next: ReadonlyArray<Acl>) => {
  const kept = subscribable(next)
  return subscribable(own).filter((filter) => !isWithin(kept, filter))
}

/** Denies receiving all but the `granted` filters. Needless where the defaults deny it, or let everyone subscribe. */
const fallbackAcls = (granted: ReadonlyArray<string>, defaults: ReadonlySet<string>): Array<Acl> =>
  defaults.has("subscribe") || !defaults.has(receive)
    ? []
    : [
        ...[...new Set(granted)].map((topic) => ({ acltype: receive, topic, allow: true, priority: 1 })),
        ...withSys("#")
          .filter((topic) => !granted.includes(topic))
          .map((topic) => ({ acltype: receive, topic, allow: false, priority: 0 })),
      ]

const withdrawnBy = (acls: ReadonlyArray<Acl> = []) =>
  acls.filter(({ acltype }) => acltype === "unsubscribePattern").map(({ topic }) => topic)

interface Access {
  readonly others: ReadonlyArray<Acl>
  readonly defaults: ReadonlySet<string>
}

/** An operator's ACL that allows receiving decides before the fallback, so what is lost there needs an earlier denial. */
const overrideOthers = Effect.fnUntraced(function* (
  link: Link,
  account: Account,
  lost: ReadonlyArray<string>,
  { others, defaults }: Access,
) {
  const rolename = withdrawnRoleOf(account.username)
  const stored = yield* findAcls(link, rolename)
  const exposed = [...withdrawnBy(stored), ...lost].flatMap((filter) => overlaps(filter, receivable(others)))
  if (exposed.length === 0) return stored && (yield* deleteRole(link, rolename))
  yield* storeRole(link, rolename, withdrawalAcls([...new Set(exposed)].toSorted(), others, defaults))
  return yield* assignRole(link, account, rolename, withdrawnRolePriority)
})

export const ownAcls = (link: Link, username: string) =>
  Effect.map(findAcls(link, roleOf(username)), (acls) => acls ?? [])

/** The receive denials of `next`, unless it has just the receive ACLs of `own`. Even a new order can narrow. */
const deniedBy = (next: ReadonlyArray<Acl>, own: ReadonlyArray<Acl>) => {
  const rules = toReceiveRules(next)
  return Equal.equals(rules, toReceiveRules(own))
    ? []
    : rules.filter(({ permission }) => permission === "deny").map(({ topic }) => topic)
}

const storeOwnRole = Effect.fnUntraced(function* (link: Link, account: Account, acls: ReadonlyArray<Acl>) {
  yield* storeRole(link, roleOf(account.username), acls)
  yield* assignRole(link, yield* getAccount(link, account.username), roleOf(account.username), rolePriority)
})

/** Mosquitto drops the subscriptions that the user may no longer make, and checks its queue when it is back. */
const disconnect = (link: Link, username: string) =>
  change(link, { command: "modifyClient", username }, Effect.succeed(username === link.username))

/** Makes `next` the user's own ACLs. Says whether that withdraws anything that it could subscribe to. */
export const replaceAcls = Effect.fnUntraced(function* (
  link: Link,
  account: Account,
  next: ReadonlyArray<Acl>,
) {
  const { username } = account
  const own = yield* ownAcls(link, username)
  const lost = lostBy(own, next)
  // mqdesk's own sessions end with their connections, so nothing remains.
  if (username === link.username) {
    yield* storeOwnRole(link, account, next)
    if (lost.length > 0) yield* disconnect(link, username)
    return false
  }
  const others = yield* otherAclsOf(link, account)
  const defaults = yield* allowedByDefault(link)
  const reached = defaults.has("subscribe") ? withSys("#") : subscribable([...own, ...others])
  const newlyDenied = deniedBy(next, own).flatMap((filter) => overlaps(filter, reached))
  const withdraws = lost.length > 0 || newlyDenied.length > 0

  // Assigning a role or group disconnects too, and would put the subscriptions out of reach, so they go first.
  // The old receive ACLs stay until the fallback is in place.
  if (withdraws) {
    const isReceive = ({ acltype }: Acl) => acltype === receive
    yield* storeOwnRole(link, account, [...next.filter((acl) => !isReceive(acl)), ...own.filter(isReceive)])
    yield* disconnect(link, username)
  }
  // A rule's receive ACL misses the `$SYS` of a leading wildcard.
  const implied = subscribable(next).filter((filter) => !receivable(next).includes(filter))
  yield* storeRole(link, fallbackOf(username), fallbackAcls([...implied, ...subscribable(others)], defaults))
  yield* overrideOthers(link, account, lost, { others, defaults })
  yield* assignFallback(link, account)
  yield* storeOwnRole(link, account, next)
  if (withdraws) yield* disconnect(link, username)
  return withdraws
})

export const maySubscribe = Effect.fnUntraced(function* (link: Link, account: Account) {
  const acls = [...(yield* ownAcls(link, account.username)), ...(yield* otherAclsOf(link, account))]
  return subscribable(acls).length > 0 || (yield* allowedByDefault(link)).has("subscribe")
})

/** Creates a user, who can't log in before it has its fallback. Without one it could read any session that it resumes. */
export const createUser = Effect.fnUntraced(function* (link: Link, username: string, password: string) {
  const defaults = yield* allowedByDefault(link)
  yield* change(link, { command: "createClient", username })
  yield* storeRole(link, fallbackOf(username), fallbackAcls([], defaults))
  yield* assignFallback(link, { username, roles: [], groups: [] })
  yield* change(link, { command: "setClientPassword", username, password })
})
