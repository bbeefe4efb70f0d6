// What `--allow mqtt:FILTER` selects.
import type { Caller } from "../../toolkit/Caller.ts"
import { allows, type Namespace } from "../../toolkit/Confinement.ts"
import { contains, filterProblem, intersection } from "./topics.ts"

/** Brokers such as EMQX read the rest of such a name as another topic, so `$delayed/#` would allow them all. */
const redirectingPrefix = /^\$(share|queue|exclusive|delayed)(\/|$)/
const subscriptionPrefix = /^\$(share\/[^/]+|queue|exclusive)\//

const problemWith = (pattern: string) =>
  redirectingPrefix.test(pattern)
    ? "give the topic filter without $share, $queue, $exclusive or $delayed"
    : filterProblem(pattern)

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
