// From a verified token's claims to a Caller. What a claim doesn't plainly grant is withheld.
import * as Predicate from "effect/Predicate"
import type { OAuthSettings } from "../../config/oauth.ts"
import { type Caller, Role } from "../../toolkit/Caller.ts"
import { parseAllow } from "../../toolkit/Confinement.ts"
import { allowProblem } from "../keyRequest.ts"
import type { Scopes } from "../Scopes.ts"

/** No key's name has a colon, so a token can't take over what a key owns. */
export const tokenNamePrefix = "oauth:"

/** A claim by its whole name, which may be a URL, or else by a dotted path. A path through anything but objects gives null. */
const claimAt = (claims: Record<string, unknown>, name: string): unknown =>
  (Object.hasOwn(claims, name) ? [name] : name.split(".")).reduce<unknown>((value, key) => {
    if (value === undefined) return undefined
    if (Predicate.hasProperty(value, key) && Object.hasOwn(value, key)) return value[key]
    return Predicate.isObject(value) && !Array.isArray(value) ? undefined : null
  }, claims)

const textsOf = (claim: unknown): ReadonlyArray<string> => [claim].flat().filter(Predicate.isString)
const wordsOf = (claim: unknown) => (Predicate.isString(claim) ? claim.split(" ") : textsOf(claim))

/** Only an absent claim leaves a token unconfined. An entry that `--allow` would refuse allows nothing. */
const allowOf = (claim: unknown, rights: Scopes["Service"]): Caller["allow"] => {
  if (claim === undefined) return undefined
  const isValid = (entry: string) => allowProblem(entry, rights) === undefined
  const entries = wordsOf(claim).filter((entry) => entry !== "")
  // Splitting a pattern that holds a space would allow its first word.
  if (Predicate.isString(claim) && !entries.every(isValid)) return new Map()
  return parseAllow(entries.filter(isValid))
}

export const callerOf = (
  settings: OAuthSettings,
  rights: Scopes["Service"],
  ownerTag: string,
  subject: string,
  claims: Record<string, unknown>,
): Caller => {
  const granted = wordsOf(claimAt(claims, settings.scope_claim))
  // A group's name may hold spaces, so it is never split.
  const roles = textsOf(claimAt(claims, settings.role_claim)).map((value) =>
    settings.roles === undefined ? value : settings.roles[value],
  )
  const listed = claimAt(claims, settings.clusters_claim)
  const clusters = listed === undefined ? settings.default_clusters : wordsOf(listed)
  return {
    name: tokenNamePrefix + subject,
    owner: ownerTag + tokenNamePrefix + subject,
    role: Role.literals.findLast((role) => roles.includes(role)) ?? settings.default_role,
    scopes: new Set(
      rights.declared.values().filter((scope) => granted.includes(settings.scope_prefix + scope)),
    ),
    clusters: clusters.includes("*") ? undefined : new Set(clusters),
    allow: allowOf(claimAt(claims, settings.allow_claim), rights),
  }
}
