// JSON whose 64-bit integers, such as counters and cursors, survive being parsed and written again.
import { maxNesting, nestsDeeperThan } from "../../../lib/schema/nesting.ts"

const keepDigits = (_: string, value: unknown, context?: { readonly source?: string }) =>
  typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && context?.source !== undefined
    ? (JSON as JSON & { rawJSON: (text: string) => unknown }).rawJSON(context.source)
    : value

/** Undefined for text that is not JSON, or is nested too deeply to walk. */
export const parseExact = (text: string): unknown => {
  try {
    // A reviver is several times slower, so only text with a long number pays for it.
    const value: unknown = JSON.parse(text, /[:,[\s]-?\d{16}/.test(text) ? keepDigits : undefined)
    return nestsDeeperThan(value, maxNesting) ? undefined : value
  } catch {
    return undefined
  }
}
