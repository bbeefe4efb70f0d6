// The agent names that keys hold without having used them: their own, and those given with `--agents`.
import type * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import { skeletonOf } from "../../../lib/lookAlike.ts"
import { nameOfOwner } from "../../../toolkit/Caller.ts"
import type { KeyDirectory } from "../../../toolkit/core.ts"
import { nativeOwner } from "../protocol.ts"
import { isTokenName, plainInbox, uniqueInbox, usualInbox } from "./addresses.ts"

export interface Grant {
  readonly agent: string
  readonly owner: string
}

export interface Grants {
  /** The grant of this name, or else of one that looks like it. */
  readonly ofName: (agent: string, skeleton?: string) => Grant | undefined
  /** The grants whose inbox may have this address, best first. */
  readonly ofAddress: (address: string) => ReadonlyArray<Grant>
  readonly isRevoked: (owner: string) => boolean
  /** Whether this owner's key is revoked or expired. An expired one can be renewed, so it keeps its names. */
  readonly hasStopped: (owner: string) => boolean
}

/** Owns a token's inbox that was sent to before the token first called. No key can have this name. */
export const unclaimed = "(unclaimed)"

/** Callers that have no stored key. */
const builtIn = ["operator", nativeOwner].map((name) => ({ agent: name, owner: name }))

export const grantsOf = memoize((keys: Effect.Success<KeyDirectory["Service"]["latest"]>): Grants => {
  const all = keys
    .flatMap(({ caller: { name, owner }, agents }) => [name, ...agents].map((agent) => ({ agent, owner })))
    .concat(builtIn)
  const isSpelledAsAddress = ({ agent }: Grant) => Number(plainInbox(agent).startsWith(`${agent}.`))
  const byName = new Map(all.map((grant) => [grant.agent, grant]))
  const bySkeleton = new Map(all.map((grant) => [skeletonOf(grant.agent), grant]))
  const byAddress = new Map<string, Array<Grant>>()
  for (const grant of all.toSorted((a, b) => isSpelledAsAddress(b) - isSpelledAsAddress(a))) {
    for (const address of new Set([usualInbox, uniqueInbox].map((of) => of(grant.agent, grant.owner))))
      byAddress.set(address, [...(byAddress.get(address) ?? []), grant])
  }
  const owners = new Set([unclaimed, ...all.map((grant) => grant.owner)])
  const byOwner = new Map(keys.map((key) => [key.caller.owner, key]))
  const isRevoked = (owner: string) => !owners.has(owner) && !isTokenName(nameOfOwner(owner))
  return {
    ofName: (agent, skeleton) => byName.get(agent) ?? bySkeleton.get(skeleton ?? skeletonOf(agent)),
    ofAddress: (address) => byAddress.get(address) ?? [],
    isRevoked,
    hasStopped: (owner) => byOwner.get(owner)?.isExpired() ?? isRevoked(owner),
  }
})
