// From 2026-07-28 on, HTTP headers repeat parts of the body, so that proxies can route without parsing it.

const nameParameters = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
])

/** The value that `Mcp-Name` repeats, for the methods that have one. */
export const routedName = (method: string, params: Readonly<Record<string, unknown>>): string | undefined => {
  const value = params[nameParameters.get(method) ?? ""]
  return typeof value === "string" ? value : undefined
}

const base64Prefix = "=?base64?"
const base64Suffix = "?="

const isEncoded = (value: string) => value.startsWith(base64Prefix) && value.endsWith(base64Suffix)

const isHeaderSafe = (value: string) => /^[\x20-\x7e]*$/.test(value) && value === value.trim()

export const decodeHeaderValue = (value: string): string =>
  isEncoded(value)
    ? Buffer.from(value.slice(base64Prefix.length, -base64Suffix.length), "base64").toString()
    : value

/** Uses base64 for a value that a header can't carry, or that would be mistaken for an encoded one. */
export const encodeHeaderValue = (value: string): string =>
  isHeaderSafe(value) && !isEncoded(value)
    ? value
    : `${base64Prefix}${Buffer.from(value).toString("base64")}${base64Suffix}`
