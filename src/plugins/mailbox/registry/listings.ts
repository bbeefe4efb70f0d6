// The registered agents in memory, and the ways to look them up.
import { skeletonOf } from "../../../lib/lookAlike.ts"
import { isOrdinary, plainInbox } from "../ownership/addresses.ts"
import { type Agent, identityOf, sizeOf } from "./Agent.ts"
import { type Profile, profileOf, searchTextOf } from "./profile.ts"

export interface Listing {
  readonly name: string
  /** Kept, since every search checks it for every match. */
  readonly skeleton: string
  readonly agent: Agent
  readonly profile: Profile
}

type Index = Map<string, Set<string>>

const addTo = (index: Index, key: string, name: string) =>
  index.set(key, (index.get(key) ?? new Set<string>()).add(name))

const removeFrom = (index: Index, key: string, name: string) => {
  index.get(key)?.delete(name)
  if (index.get(key)?.size === 0) index.delete(key)
}

const textReader = (name: string, agent: Agent) => () => searchTextOf(name, agent)

const hasSameText = (a: Agent, b: Agent) => a.payload === b.payload && a.tags.join("\n") === b.tags.join("\n")

/** `onText` gets the way to an agent's searchable text when it changes, and undefined when the agent goes. */
export const makeListings = (onText: (name: string, readText: (() => string) | undefined) => void) => {
  const listings = new Map<string, Listing>()
  const byIdentity = new Map<string, Set<string>>()
  const bySkeleton = new Map<string, Set<string>>()
  const byInbox = new Map<string, Set<string>>()
  const byOwner = new Map<string, { readonly agents: number; readonly bytes: number }>()
  let bytes = 0

  const heldBy = (owner: string) => byOwner.get(owner) ?? { agents: 0, bytes: 0 }

  const count = (agent: Agent, sign: 1 | -1) => {
    const held = heldBy(agent.owner)
    const change = sign * sizeOf(agent)
    bytes += change
    if (held.agents + sign === 0) byOwner.delete(agent.owner)
    else byOwner.set(agent.owner, { agents: held.agents + sign, bytes: held.bytes + change })
  }

  const apply = (name: string, agent: Agent | undefined) => {
    const before = listings.get(name)
    const skeleton = before?.skeleton ?? skeletonOf(name)
    if (before !== undefined) {
      count(before.agent, -1)
      removeFrom(byIdentity, identityOf(before.agent.owner, before.agent.label), name)
      removeFrom(bySkeleton, skeleton, name)
      removeFrom(byInbox, plainInbox(name), name)
    }
    if (agent === undefined) {
      if (listings.delete(name)) onText(name, undefined)
      return
    }
    const unchanged = before !== undefined && hasSameText(before.agent, agent) ? before : undefined
    // A heartbeat brings another copy of the payload. The index may still hold the first, so that one stays.
    const kept = unchanged ? { ...agent, payload: unchanged.agent.payload } : agent
    listings.set(name, { name, skeleton, agent: kept, profile: unchanged?.profile ?? profileOf(agent) })
    count(agent, 1)
    addTo(byIdentity, identityOf(agent.owner, agent.label), name)
    addTo(bySkeleton, skeleton, name)
    if (isOrdinary(name)) addTo(byInbox, plainInbox(name), name)
    if (unchanged === undefined) onText(name, textReader(name, agent))
  }

  return {
    apply,
    totalBytes: () => bytes,
    heldBy,
    /** It holds expired agents until they are swept. */
    listings: listings as ReadonlyMap<string, Listing>,
    registeredBy: (key: string, label: string): Iterable<string> =>
      byIdentity.get(identityOf(key, label)) ?? [],
    /** The agents whose names look like this one, itself included. */
    lookAlikes: (name: string): Array<Listing> =>
      [...(bySkeleton.get(skeletonOf(name)) ?? [])].flatMap((each) => listings.get(each) ?? []),
    /** The names whose plain inbox has this address. */
    namesFor: (address: string): Iterable<string> => byInbox.get(address) ?? [],
  }
}
