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

const isWrapped = (value: string) => value.startsWith("=?base64?") && value.endsWith("?=")

export const decodeHeaderValue = (value: string): string =>
  isWrapped(value) ? Buffer.from(value.slice(9, -2), "base64").toString() : value

export const encodeHeaderValue = (value: string): string =>
  /^[\x20-\x7e]*$/.test(value) && value === value.trim() && !isWrapped(value)
    ? value
    : `=?base64?${Buffer.from(value).toString("base64")}?=`
