// What a step needs to know about its caller's rights to one mailbox.
import * as Effect from "effect/Effect"
import { nameOfOwner } from "../../../toolkit/Caller.ts"
import { type MailboxError, mailboxError } from "../MailboxError.ts"
import type { Requester } from "../protocol.ts"
import type { Head } from "../rules/state.ts"
import { inboxSuffix, isTokenInbox, isTokenName, isUniqueInbox, plainInbox } from "./addresses.ts"
import { AgentNames } from "./AgentNames.ts"
import { unclaimed } from "./Grants.ts"
import { Owners } from "./Owners.ts"

type Lookup<A> = Effect.Effect<A, MailboxError>

export interface Access {
  readonly requester: Requester
  /** Whether the mailbox is named after this owner. */
  readonly isHolder: (owner: string) => boolean
  readonly ownerOf: (head: Head) => Lookup<string | null>
  /** Who owns the mailbox if it is made now, and whether only for want of a holder. Undefined if nobody may. */
  readonly firstOwner: Lookup<{ readonly owner: string; readonly isHolder: boolean } | undefined>
  readonly holderOfName: (agent: string) => Lookup<string | undefined>
  readonly hasStopped: (owner: string) => Lookup<boolean>
  /** If the mailbox is an inbox whose name has passed from this owner to a later key, that key's inbox. */
  readonly successorInbox: (
    owner: string,
  ) => Lookup<{ readonly owner: string; readonly inbox: string } | undefined>
}

export const outOfReach = (what: string): MailboxError =>
  mailboxError(
    "forbidden",
    `this key may not use ${what}`,
    "Name a mailbox that its --allow patterns include.",
  )

export const makeAccess = Effect.gen(function* () {
  const owners = yield* Owners
  const names = yield* AgentNames

  const firstOwner = Effect.fnUntraced(function* (address: string, asker: string) {
    const grants = yield* owners.latest
    const { holder } = yield* owners.claimOn(grants, address, asker)
    if (holder !== undefined)
      return { owner: holder.owner, isHolder: holder.agent !== null || holder.owner !== asker }
    if (isUniqueInbox(address)) return undefined
    if (isTokenInbox(address)) return { owner: unclaimed, isHolder: false }
    if (!address.endsWith(inboxSuffix)) return { owner: asker, isHolder: false }
    const namesake = yield* names.namesakeOf(grants, address, asker)
    if (namesake !== undefined) return { owner: namesake, isHolder: true }
    // An agent may be claiming this inbox on another replica.
    const owner = yield* owners.reserve(grants, address, asker)
    return owner === undefined ? undefined : { owner, isHolder: owner !== asker }
  })

  const successorInbox = Effect.fnUntraced(function* (address: string, owner: string) {
    const grants = yield* owners.latest
    const { entry } = yield* owners.claimOn(grants, address, owner)
    // Another name with the same plain address is no successor.
    const agent = entry?.value.agent ?? [nameOfOwner(owner)].find((name) => plainInbox(name) === address)
    const grant = agent === undefined ? grants.ofAddress(address)[0] : grants.ofName(agent)
    const successor = grant
      ? yield* names.resolve(grant.agent, grant.owner, false)
      : agent === nameOfOwner(owner) && isTokenName(agent)
        ? yield* names.storedGrant(agent)
        : undefined
    return successor && successor.owner !== owner && successor.inbox !== address ? successor : undefined
  })

  return (address: string, requester: Requester): Lookup<Access> => {
    if (!requester.mayUse(address)) return Effect.fail(outOfReach("this mailbox"))
    return Effect.map(owners.grantsFor(address), (grants) => ({
      requester,
      isHolder: (owner) =>
        grants.ofAddress(address).some((grant) => grant.owner === owner) ||
        plainInbox(nameOfOwner(owner)) === address,
      ownerOf: (head) => owners.ownerOf(grants, address, head, requester.owner),
      firstOwner: Effect.suspend(() => firstOwner(address, requester.owner)),
      holderOfName: (agent) =>
        Effect.map(names.holderOf(grants, agent, requester.owner), (held) => held?.owner),
      // Recent keys may lack one that was just made.
      hasStopped: (owner) =>
        grants.hasStopped(owner)
          ? Effect.map(owners.latest, (now) => now.hasStopped(owner))
          : Effect.succeed(false),
      successorInbox: (owner) =>
        isTokenInbox(address) || (address.endsWith(inboxSuffix) && grants.isRevoked(owner))
          ? successorInbox(address, owner)
          : Effect.undefined,
    }))
  }
})
