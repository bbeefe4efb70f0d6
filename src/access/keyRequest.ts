// What `keys create` is asked for, and what can be wrong with it.
import type * as Duration from "effect/Duration"
import { skeletonOf } from "../lib/lookAlike.ts"
import { quote } from "../lib/schema/nearest.ts"
import type { Role } from "../toolkit/Caller.ts"
import { parseAllow } from "../toolkit/Confinement.ts"
import { operatorName, type Scopes } from "./Scopes.ts"
import type { StoredKey } from "./StoredKey.ts"

export interface KeyRequest {
  readonly name: string
  readonly role?: Role | undefined
  readonly scopes?: ReadonlyArray<string> | undefined
  readonly clusters?: ReadonlyArray<string> | undefined
  /** `PLUGIN:PATTERN` entries. With any, the key reaches nothing else. */
  readonly allow?: ReadonlyArray<string> | undefined
  readonly agents?: ReadonlyArray<string> | undefined
  /** How long the key works. */
  readonly expires?: Duration.Duration | undefined
  /** Takes over what the last key of this name owned. */
  readonly inherit?: boolean | undefined
}

const nameProblem = (name: string) => {
  if (!/^[A-Za-z0-9][\w.-]{0,63}$/.test(name))
    return "a key's name has 1 to 64 letters, digits, dots, dashes or underscores, and starts with a letter or digit"
  if (name === operatorName) return `the name "${name}" is reserved`
  return /^oauth([._-]|$)/i.test(name)
    ? 'names whose first word is "oauth" are reserved for tokens'
    : undefined
}

const scopeProblem = (scope: string, { declared }: Scopes["Service"]) =>
  declared.has(scope)
    ? undefined
    : `there is no scope ${quote(scope)}; choose from ${[...declared].join(", ")}`

export const allowProblem = (entry: string, { namespaces }: Scopes["Service"]) => {
  const [[plugin, [pattern] = []] = []] = parseAllow([entry])
  const namespace = namespaces.get(plugin ?? "")
  const problem =
    namespace === undefined || pattern === undefined
      ? `expected PLUGIN:PATTERN, where PLUGIN is one of ${[...namespaces.keys()].join(", ")}`
      : namespace.problemWith?.(pattern)
  return problem && `--allow ${quote(entry)}: ${problem}`
}

const agentProblem = (agent: string, others: ReadonlyArray<StoredKey>) => {
  const skeleton = skeletonOf(agent)
  if (!/^[^\p{Cc}\p{Cs}]{1,256}$/u.test(agent)) return "an agent name has 1 to 256 characters on one line"
  if (skeleton === operatorName || /^(oauth:|\$mq9|$)/.test(skeleton))
    return `the name ${quote(agent)} is reserved`
  const holder = others.find(({ name, agents = [] }) =>
    [name, ...agents].some((held) => skeletonOf(held) === skeleton),
  )
  if (holder === undefined) return undefined
  const isExact = holder.name === agent || holder.agents?.includes(agent)
  return `the agent name ${quote(agent)} ${isExact ? "" : "looks like one that "}belongs to the key "${holder.name}"`
}

export const problemWith = (
  { name, scopes = [], allow = [], agents = [] }: KeyRequest,
  rights: Scopes["Service"],
  existing: ReadonlyArray<StoredKey>,
): string | undefined => {
  const others = existing.filter((key) => key.name !== name)
  return [
    nameProblem(name),
    ...scopes.map((scope) => scopeProblem(scope, rights)),
    ...allow.map((entry) => allowProblem(entry, rights)),
    ...[name, ...agents].map((agent) => agentProblem(agent, others)),
  ].find((problem) => problem !== undefined)
}
