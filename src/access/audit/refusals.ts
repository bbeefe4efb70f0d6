// Tells which writes changed nothing, and which keys keep sending such writes.
import { BoundedMap } from "../../lib/BoundedMap.ts"

/** A handler that answers so, in our codes or a management API's, has changed nothing. */
export const refusals: ReadonlySet<string> = new Set([
  "invalid_arguments",
  "permission_denied",
  "not_found",
  "conflict",
  "BAD_REQUEST",
  "FORBIDDEN",
  "NOT_FOUND",
  "ALREADY_EXISTS",
])

const maxTolerated = 10
const forgetAfterMs = 10 * 60_000

export const makeRefusalCounts = () => {
  const byKey = new BoundedMap<string, { readonly count: number; readonly lastAt: number }>(10_000)
  const countOf = (key: string, now: number) => {
    const seen = byKey.get(key)
    return seen !== undefined && now - seen.lastAt < forgetAfterMs ? seen.count : 0
  }
  return {
    add: (key: string, now: number) => void byKey.set(key, { count: countOf(key, now) + 1, lastAt: now }),
    isOftenRefused: (key: string, now: number) => countOf(key, now) >= maxTolerated,
  }
}
