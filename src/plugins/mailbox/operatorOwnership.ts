// What `mqdesk agents` and `mqdesk mailboxes transfer` do.
import * as Effect from "effect/Effect"
import { quote } from "../../lib/schema/nearest.ts"
import { nameOfOwner } from "../../toolkit/Caller.ts"
import { Actors } from "./Actors.ts"
import { mailboxError } from "./MailboxError.ts"
import { mailboxNotFound, releaseAddress, showOwner } from "./operator.ts"
import { isTokenName, usualInbox } from "./ownership/addresses.ts"
import { AgentNames } from "./ownership/AgentNames.ts"
import { type Claim, claimKey, Claims } from "./ownership/Claims.ts"
import { Owners } from "./ownership/Owners.ts"
import { Directory } from "./registry/Directory.ts"

/** A token's owner is known from the last time that it used its inbox. */
const ownerNamed = Effect.fnUntraced(function* (key: string) {
  const grant = isTokenName(key)
    ? yield* (yield* AgentNames).storedGrant(key)
    : (yield* (yield* Owners).latest).ofName(key)
  if (grant !== undefined && nameOfOwner(grant.owner) === key) return grant.owner
  return yield* mailboxError(
    "not_found",
    `there is no key named ${quote(key)}`,
    "`mqdesk keys list` shows the keys. A token, oauth:SUBJECT, is known once it has called with auto=inbox.",
  )
})

/** Says whether there was a mailbox. Its groups keep their positions. */
const setOwner = (address: string, owner: string) =>
  Actors.use(({ ask }) =>
    ask(address, {
      step: (transaction) =>
        Effect.sync(() => {
          const { state } = transaction
          if (state) transaction.state = { ...state, head: { ...state.head, owner, origin: "transfer" } }
          return state !== undefined
        }),
    }),
  )

export const transferMailbox = Effect.fnUntraced(function* (address: string, key: string) {
  const claims = yield* Claims
  const owner = yield* ownerNamed(key)
  if (!(yield* setOwner(address, owner))) return yield* mailboxNotFound(address)
  const agent = (yield* releaseAddress(address))?.agent
  if (!agent) return
  // An agent name goes with its inbox.
  const claim = { owner, agent, address }
  yield* claims.put(claimKey.ofAddress(address), claim)
  yield* claims.remove(claimKey.ofGrant(agent))
  if (!isTokenName(agent) && (yield* (yield* Owners).latest).ofName(agent) === undefined)
    yield* moveName(claim)
})

const moveName = Effect.fnUntraced(function* (claim: Claim & { readonly agent: string }) {
  const { agent, owner } = claim
  yield* (yield* Claims).put(claimKey.ofName(agent), claim)
  // The entry is the last holder's own words, and may advertise a mailbox that stays with it.
  yield* (yield* Directory).change(agent, (current) =>
    Effect.succeed(current?.owner === owner ? current : undefined),
  )
})

export const transferAgent = Effect.fnUntraced(function* (agent: string, key: string) {
  const claims = yield* Claims
  const owner = yield* ownerNamed(key)
  const grant = (yield* (yield* Owners).latest).ofName(agent)
  if (grant !== undefined || isTokenName(agent)) {
    return yield* mailboxError(
      "conflict",
      `the agent name ${quote(agent)} belongs to ${grant ? `the key ${quote(nameOfOwner(grant.owner))}` : "a token"} for as long as that exists`,
      "To move its mail, use `mqdesk mailboxes transfer`.",
    )
  }
  const stored = (yield* claims.get(claimKey.ofName(agent)))?.value.address
  const held = yield* (yield* AgentNames).resolve(agent, owner, false)
  // An inbox that a send made goes with the name, though the sender never held that.
  const plain = yield* (yield* Owners).inspect(yield* (yield* Owners).latest, usualInbox(agent, owner), owner)
  const address = plain?.origin === "sender" ? usualInbox(agent, owner) : (stored ?? held.inbox)
  yield* setOwner(address, owner)
  yield* claims.put(claimKey.ofAddress(address), { owner, agent, address })
  yield* moveName({ owner, agent, address })
})

export const removeAgent = Effect.fnUntraced(function* (agent: string) {
  const registered = yield* (yield* Directory).change(agent, () => Effect.undefined)
  if (!(yield* (yield* AgentNames).release(agent)) && registered === undefined)
    return yield* mailboxError(
      "not_found",
      `no key has taken the agent name ${quote(agent)}`,
      "`mqdesk agents list` shows the names.",
    )
})

export const listAgents = Effect.gen(function* () {
  const directory = yield* Directory
  const grants = yield* (yield* Owners).latest
  yield* directory.refresh
  const held = new Map<string, { owner: string; address: string | null }>()
  for (const { name, agent } of directory.listings.values())
    held.set(name, { owner: agent.owner, address: null })
  for (const { key, value } of yield* (yield* Claims).entries) {
    const { agent } = value
    if (
      agent !== null &&
      key === (isTokenName(agent) || grants.ofName(agent) ? claimKey.ofGrant : claimKey.ofName)(agent)
    )
      held.set(agent, value)
  }
  return [...held]
    .toSorted(([a], [b]) => a.localeCompare(b))
    .map(([name, { owner, address }]) => ({
      name,
      owner: showOwner(grants, grants.ofName(name)?.owner ?? owner),
      inbox: address,
      registered: directory.listings.get(name)?.agent.owner === (grants.ofName(name)?.owner ?? owner),
    }))
})
