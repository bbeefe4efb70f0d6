// Who holds an agent name, and which inbox goes with it.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { BoundedMap } from "../../../lib/BoundedMap.ts"
import { skeletonOf } from "../../../lib/lookAlike.ts"
import { quote } from "../../../lib/schema/nearest.ts"
import { nameOfOwner } from "../../../toolkit/Caller.ts"
import { type MailboxError, mailboxError } from "../MailboxError.ts"
import { nativeOwner, type Requester } from "../protocol.ts"
import { isLive } from "../registry/Agent.ts"
import { Directory } from "../registry/Directory.ts"
import {
  inboxSuffix,
  isOrdinary,
  isTokenInbox,
  isTokenName,
  isUniqueInbox,
  plainInbox,
  uniqueInbox,
  usualInbox,
} from "./addresses.ts"
import { claimKey, Claims } from "./Claims.ts"
import type { Grant, Grants } from "./Grants.ts"
import { contested, maxClaimAttempts, Owners } from "./Owners.ts"

/** How long a name that was found to be the caller's is trusted. Rights to mail are checked apart, each time. */
const trustedForMs = 400
const maxRemembered = 100_000

/** Holds the names of tokens and native callers against everyone else. */
const nobody = ""

export const nameTaken = (reason: "conflict" | "forbidden", agent: string, holder: Grant): MailboxError =>
  mailboxError(
    reason,
    `the agent name ${quote(agent)} ${holder.agent === agent ? "" : "looks like one that "}belongs to another key`,
    "Choose another name, or ask an administrator to run `mqdesk agents transfer`.",
  )

const grantOf = (grants: Grants, agent: string, asker: string): Grant | undefined => {
  if (agent === nameOfOwner(asker)) return { agent, owner: asker }
  const skeleton = skeletonOf(agent)
  const isReserved = isTokenName(skeleton) || skeleton.startsWith(nativeOwner)
  return grants.ofName(agent) ?? (isReserved ? { agent, owner: nobody } : undefined)
}

const makeFind = Effect.gen(function* () {
  const owners = yield* Owners
  const claims = yield* Claims
  const directory = yield* Directory

  /** A name is also in use if it is registered or its inbox was created, which is all that 0.1.0 recorded. */
  const earlierUser = Effect.fnUntraced(function* (grants: Grants, agent: string, asker: string) {
    yield* directory.refresh
    const cutoff = yield* directory.cutoff
    const registered = directory
      .lookAlikes(agent)
      .find((listing) => isLive(listing.agent, cutoff) && !grants.isRevoked(listing.agent.owner))
    if (registered) return { agent: registered.name, owner: registered.agent.owner }
    const skeleton = skeletonOf(agent)
    if (!isOrdinary(skeleton)) return undefined
    const address = plainInbox(isOrdinary(agent) ? agent : skeleton)
    const inbox = yield* owners.inspect(grants, address, asker)
    if (!inbox?.owner || inbox.origin === "sender" || grants.isRevoked(inbox.owner)) return undefined
    const { entry, holder } = yield* owners.claimOn(grants, address, asker)
    // An inbox from 0.1.0 has no claim, and may be that of any name with this address.
    const isThisName = !holder?.agent && (entry === undefined || address === skeleton + inboxSuffix)
    return isThisName ? { agent, owner: inbox.owner } : undefined
  })

  /** The holder of a name or of its look-alike, and its inbox if that has been chosen. */
  return Effect.fnUntraced(function* (grants: Grants, agent: string, asker: string) {
    const grant = grantOf(grants, agent, asker)
    const key = grant ? claimKey.ofGrant(grant.agent) : claimKey.ofName(agent)
    const entry = yield* claims.get(key)
    const claim = entry?.value
    if (claim && (grant ? claim.owner === grant.owner : !grants.isRevoked(claim.owner)))
      return { key, entry, holder: { agent: claim.agent ?? agent, owner: claim.owner }, inbox: claim.address }
    return { key, entry, holder: grant ?? (yield* earlierUser(grants, agent, asker)), inbox: undefined }
  })
})

const makeChooseInbox = Effect.gen(function* () {
  const owners = yield* Owners
  const claims = yield* Claims

  /** The plain address if it is free or the holder's own, or else a unique one. Undefined after a lost race. */
  return Effect.fnUntraced(function* (grants: Grants, { agent, owner }: Grant, shouldClaim: boolean) {
    const plain = plainInbox(agent)
    const { entry, holder } = yield* owners.claimOn(grants, plain, owner)
    const mailbox = yield* owners.inspect(grants, plain, owner)
    const isForOtherName = holder?.owner === owner && skeletonOf(holder.agent ?? agent) !== skeletonOf(agent)
    const isFree = isOrdinary(agent) && !isTokenInbox(plain) && !isUniqueInbox(plain)
    const isOwn = mailbox ? mailbox.owner === owner : holder ? holder.owner === owner : isFree
    const address = isOwn && !isForOtherName ? plain : uniqueInbox(agent, owner)
    if (!shouldClaim) return address
    const [key, claim] = [claimKey.ofAddress(address), { owner, agent, address }]
    if (address !== plain) return yield* Effect.as(claims.put(key, claim), address)
    return (yield* claims.replace(key, entry, claim)) ? address : undefined
  })
})

const makeResolve = Effect.gen(function* () {
  const owners = yield* Owners
  const claims = yield* Claims
  const find = yield* makeFind
  const chooseInbox = yield* makeChooseInbox

  /** Gives a name's holder and inbox. A name that is free goes to `asker`, for good if it `shouldClaim`. */
  return Effect.fnUntraced(function* (agent: string, asker: string, shouldClaim: boolean) {
    const grants = yield* owners.latest
    for (let attempt = 0; attempt < maxClaimAttempts; attempt++) {
      const found = yield* find(grants, agent, asker)
      const { key, entry, holder = { agent, owner: asker }, inbox } = found
      if (inbox !== undefined) return { ...holder, inbox, isStored: true }
      const isStored = shouldClaim && holder.owner === asker
      const take = Effect.filterOrElse(
        chooseInbox(grants, holder, isStored),
        (address) => address === undefined || !isStored,
        (address = "") =>
          Effect.map(claims.replace(key, entry, { ...holder, address }), (won) =>
            won ? address : undefined,
          ),
      )
      const address = yield* isStored && found.holder === undefined ? claims.withNewName(asker, take) : take
      if (address !== undefined) return { ...holder, inbox: address, isStored }
    }
    return yield* contested
  })
})

const make = Effect.gen(function* () {
  const owners = yield* Owners
  const claims = yield* Claims
  const clock = yield* Clock.Clock
  const directory = yield* Directory
  const find = yield* makeFind
  const resolve = yield* makeResolve
  const remembered = new BoundedMap<string, { held: Grant & { inbox: string }; grants: Grants; at: number }>(
    maxRemembered,
  )

  /** `resolve` for the name that a caller goes by. A confined key takes no name whose inbox is out of its reach. */
  const use = Effect.fnUntraced(function* ({ agent, owner, mayUse }: Requester, access: "read" | "write") {
    const [identity, at, grants] = [
      `${owner}\n${agent}`,
      clock.currentTimeMillisUnsafe(),
      yield* owners.recent,
    ]
    const known = remembered.get(identity)
    if (known?.grants === grants && Math.abs(at - known.at) < trustedForMs) return known.held
    const held = yield* resolve(agent, owner, access === "write" && mayUse(usualInbox(agent, owner)))
    if (held.isStored && held.owner === owner) remembered.set(identity, { held, grants, at })
    return held
  })

  /** Gives the caller's inbox. Only an administrator may go by a name that another key holds. */
  const inboxOf = (
    requester: Requester,
    access: "read" | "write",
    refusal: "conflict" | "forbidden" = "forbidden",
  ) =>
    Effect.flatMap(use(requester, access), (held) =>
      held.owner === requester.owner || requester.administrator
        ? Effect.succeed(held.inbox)
        : Effect.fail(nameTaken(refusal, requester.agent, held)),
    )

  return {
    resolve,
    inboxOf,
    /** The holder of a name after which this inbox is named, though it has no claim on the address. */
    namesakeOf: Effect.fnUntraced(function* (grants: Grants, address: string, asker: string) {
      yield* directory.refresh
      for (const agent of [...directory.namesFor(address), address.slice(0, -inboxSuffix.length)]) {
        const { holder } = yield* find(grants, agent, asker)
        if (holder !== undefined) return holder.owner
      }
      return undefined
    }),
    /** The caller that last used this name as its own, and its inbox. */
    storedGrant: (agent: string) =>
      Effect.map(
        claims.get(claimKey.ofGrant(agent)),
        (entry) => entry && { owner: entry.value.owner, inbox: entry.value.address },
      ),
    holderOf: (grants: Grants, agent: string, asker: string) =>
      Effect.map(find(grants, agent, asker), ({ holder }) => holder),
    /** Refuses a caller that goes by another key's name. Its own name needs no look-up. */
    check: (
      requester: Requester,
      access: "read" | "write",
      refusal?: "conflict",
    ): Effect.Effect<unknown, MailboxError> =>
      requester.owner === nativeOwner || requester.agent === nameOfOwner(requester.owner)
        ? Effect.void
        : inboxOf(requester, access, refusal),
    /** Frees a name that a key took by using it, and says whether there was one. Its inbox keeps its owner. */
    release: Effect.fnUntraced(function* (agent: string) {
      const claim = (yield* claims.get(claimKey.ofName(agent)))?.value
      if (claim?.agent !== agent) return false
      if (!(yield* owners.inspect(yield* owners.latest, claim.address, claim.owner)))
        yield* claims.remove(claimKey.ofAddress(claim.address))
      return yield* claims.remove(claimKey.ofName(agent))
    }),
  }
})

export class AgentNames extends Context.Service<AgentNames, Effect.Success<typeof make>>()(
  "mqdesk/mailbox/AgentNames",
) {
  static readonly layer = Layer.effect(AgentNames, make)
}
