// Mosquitto gives each member of a `$share` group its turn before it checks the member's rights, and drops the message
// if that check fails. So a member that outlives its rights costs the group messages.
import * as Effect from "effect/Effect"
import { type Account, type Acl, allowedByDefault, otherAclsOf } from "./accounts.ts"
import { toReceiveRules } from "./acls.ts"
import type { Link } from "./Link.ts"
import { isWithin, lostBy, overlaps, ownAcls } from "./withdrawal.ts"

/** Mosquitto matches an ACL with all of `$share/GROUP/FILTER`, and lets wildcards stand for the first two levels. */
const sharedWithin = (topic: string) =>
  topic.replace(/^((\$share|\+)\/)?#$/, "+/+/#").match(/^(?:\$share|\+)\/[^/]+\/(.+)$/s)?.[1] ?? []

/** The filters within which the user may have joined a group. */
const shareable = Effect.fnUntraced(function* (link: Link, account: Account, own: ReadonlyArray<Acl>) {
  if ((yield* allowedByDefault(link)).has("subscribe")) return ["#"]
  return [...own, ...(yield* otherAclsOf(link, account))]
    .filter(({ acltype, allow }) => allow && acltype.startsWith("subscribe"))
    .flatMap(({ topic }) => sharedWithin(topic))
})

/** Each filter that may not be received, with the parts of it that an earlier rule allows. */
const denialsOf = (acls: ReadonlyArray<Acl>) =>
  toReceiveRules(acls).flatMap(({ topic, permission }, index, rules) => {
    const allowed = rules.slice(0, index).flatMap((rule) => (rule.permission === "allow" ? rule.topic : []))
    return permission === "deny" ? { topic, exceptions: overlaps(topic, allowed) } : []
  })

const newlyDenied = (own: ReadonlyArray<Acl>, next: ReadonlyArray<Acl>) => {
  const before = denialsOf(own)
  return denialsOf(next)
    .filter(
      ({ topic, exceptions }) =>
        !before.some(
          (old) => old.topic === topic && old.exceptions.every((part) => isWithin(exceptions, part)),
        ),
    )
    .map(({ topic }) => topic)
}

/** Whether making `next` the user's own ACLs takes away topics that it may read in a group. */
export const changeEndangersGroups = Effect.fnUntraced(function* (
  link: Link,
  account: Account,
  next: ReadonlyArray<Acl>,
) {
  // mqdesk's own sessions end with their connections.
  if (account.username === link.username) return false
  const own = yield* ownAcls(link, account.username)
  const withdrawn = [...lostBy(own, next), ...newlyDenied(own, next)]
  if (withdrawn.length === 0) return false
  const shared = yield* shareable(link, account, own)
  return withdrawn.some((filter) => overlaps(filter, shared).length > 0)
})

export const deletionEndangersGroups = Effect.fnUntraced(function* (link: Link, account: Account) {
  return (yield* shareable(link, account, yield* ownAcls(link, account.username))).length > 0
})
