// Counts each address's wrong credentials, on whichever port they arrive.
import { BoundedMap } from "../lib/BoundedMap.ts"

const windowMs = 60_000
const maxAddresses = 100_000

/** A listener on `::` sees an IPv4 client under another spelling. */
const canonical = (address: string | undefined = "") => address.replace(/^::ffff:(?=\d+\.)/i, "")

/** A token bucket for each address. Unlike Effect's, it is bounded, and can be asked without taking from it. */
export const makeLoginThrottle = (failuresPerMinute: number, nowMs: () => number) => {
  const refillMs = windowMs / failuresPerMinute
  const fullAt = new BoundedMap<string, number>(maxAddresses)
  return {
    /** How long until the address may try again; 0 if it may now. */
    waitMs: (address: string | undefined): number =>
      Math.max(0, Math.round((fullAt.get(canonical(address)) ?? -Infinity) - nowMs() - windowMs + refillMs)),
    countFailure: (address: string | undefined): void => {
      const key = canonical(address)
      fullAt.set(key, Math.max(fullAt.get(key) ?? -Infinity, nowMs()) + refillMs)
    },
  }
}
