// What `--allow mqtt:FILTER` selects.
import { quote } from "../../lib/schema/nearest.ts"
import type { Caller } from "../../toolkit/Caller.ts"
import { allows, type Namespace } from "../../toolkit/Confinement.ts"
import { contains, filterProblem, intersection } from "./topics.ts"

/** Brokers such as EMQX read the rest of such a name as another topic, so `$delayed/#` would allow them all. */
const redirectingPrefix = /^\$(share|queue|exclusive|delayed)(\/|$)/
const subscriptionPrefix = /^\$(share\/[^/]+|queue|exclusive)\//

/** MQTT would take a `*` as a letter, and the key would reach nothing. */
const wildcardProblem = (pattern: string) => {
  if (!pattern.includes("*")) return undefined
  const respelt = pattern
    .replace(/\/?\*+$/, "/#")
    .replace(/^\/#$/, "#")
    .replaceAll(/[^/]*\*[^/]*/g, "+")
  return `* is no wildcard in MQTT; use + for one level and # for all the rest, as in ${quote(respelt)}`
}

const problemWith = (pattern: string) =>
  redirectingPrefix.test(pattern)
    ? "give the topic filter without $share, $queue, $exclusive or $delayed"
    : (wildcardProblem(pattern) ?? filterProblem(pattern))

export const topics: Namespace = {
  plugin: "mqtt",
  noun: "topic",
  problemWith,
  covers: (pattern, name) => !redirectingPrefix.test(name) && contains(pattern, name),
}

/** The filter behind the prefix of a shared or exclusive subscription. */
export const withoutPrefix = (filter: string): string => filter.replace(subscriptionPrefix, "")

export const showsSubscription = (caller: Caller, filter: string): boolean =>
  caller.allow === undefined || allows(topics, caller, withoutPrefix(filter))

/** The parts of a filter that the caller is allowed. They may overlap. */
export const allowedParts = ({ allow }: Caller, filter: string): ReadonlyArray<string> =>
  allow === undefined
    ? [filter]
    : (allow.get(topics.plugin) ?? [])
        .filter((pattern) => problemWith(pattern) === undefined)
        .flatMap((pattern) => intersection(pattern, filter) ?? [])
