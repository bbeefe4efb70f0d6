// The patterns of `--allow nats:PATTERN`, which are subject filters.
import * as Effect from "effect/Effect"
import { quote } from "../../lib/schema/nearest.ts"
import type { Caller } from "../../toolkit/Caller.ts"
import { allows, type Namespace } from "../../toolkit/Confinement.ts"
import { contains, intersection, isReserved, syntaxProblem } from "./subjects.ts"

const isBucketSubject = (subject: string) => subject.startsWith("$KV.") || subject.startsWith("$O.")

/** NATS would take the `*` of `orders*` as a letter, and the key would reach nothing. */
const wildcardProblem = (pattern: string) => {
  const tokens = pattern.split(".")
  const isMisspelt = (token: string) => token.length > 1 && /[*>]/.test(token)
  if (!tokens.some(isMisspelt)) return undefined
  const respelt = tokens.map((token, index) => {
    if (!isMisspelt(token)) return token
    const stem = /^([^*>]+)[*>]+$/.exec(token)?.[1]
    return stem !== undefined && index === tokens.length - 1 ? `${stem}.>` : "*"
  })
  return `a wildcard is a whole token, * for one and > for all the rest, as in ${quote(respelt.join("."))}`
}

export const namespace: Namespace = {
  plugin: "nats",
  noun: "subject",
  problemWith: (pattern) => {
    const misspelling = wildcardProblem(pattern)
    if (misspelling !== undefined) return misspelling
    const problem = syntaxProblem(pattern, true)
    if (problem !== undefined) return `a subject ${problem}`
    return isReserved(pattern) && !isBucketSubject(pattern) ? "no key can reach system subjects" : undefined
  },
  // Otherwise `*.*.created` would reach into every bucket.
  covers: (pattern, subject) =>
    contains(pattern, subject) && !(pattern.startsWith("*.") && isBucketSubject(subject)),
}

export const mayUse = (caller: Caller, subject: string): boolean => allows(namespace, caller, subject)

/** The parts of these filters that the caller may use. None of them contains another. */
export const allowedParts = (caller: Caller, filters: ReadonlyArray<string>): ReadonlyArray<string> => {
  if (caller.allow === undefined) return filters
  const patterns = caller.allow.get(namespace.plugin) ?? []
  const all = filters.flatMap((filter) => patterns.flatMap((pattern) => intersection(filter, pattern) ?? []))
  const parts = [...new Set(all)].filter((part) => mayUse(caller, part))
  return parts.filter((part) => !parts.some((other) => other !== part && contains(other, part)))
}

export const touchesSubject = {
  in: namespace,
  names: ({ subject }: { readonly subject: string }) => [subject],
}

/** A stream is recorded by its name. What a key sees of it follows from its subjects, so the handler decides. */
export const touchesStream = {
  in: namespace,
  names: ({ stream }: { readonly stream: string }) => [stream],
  lookUp: () => Effect.succeed([]),
  isFiltered: true,
}
