// Generators of requests that are wrong, or nearly right.
import fc from "fast-check"
import { protocolVersions } from "../../src/config/Settings.ts"
import { encodeHeaderValue, routedName } from "../../src/mcp/routingHeaders.ts"

const oddTexts = [
  "",
  " ",
  "main",
  "a",
  "a/b",
  "#",
  "+/#/",
  "$SYS/x",
  "%",
  "%zz",
  "%00",
  "%ED%A0%80",
  "..",
  "(",
  "\\",
  "\0",
  "\r\n",
  "\ud800",
  "💥",
  "__proto__",
  "constructor",
  "toString",
  "-1",
  "0",
  "1e999",
  "9".repeat(30),
  "null",
  "{",
  "2026-13-45T99:00:00Z",
  "+275760-09-13T00:00:00Z",
  "a".repeat(300),
  "a/".repeat(600),
]
export const text = fc.oneof(
  { weight: 3, arbitrary: fc.constantFrom(...oddTexts) },
  fc.string({ unit: "binary" }),
)
const number = fc.constantFrom(-1, 0, 1, 2, 0.5, 2 ** 31, 2 ** 32, 2 ** 53 - 1, 2 ** 53, 1e308, -1e308)
const nested = JSON.parse(`${"[".repeat(200)}${"]".repeat(200)}`)
const junk = fc.oneof(
  text,
  number,
  fc.constantFrom(null, true, [], {}, [null], { toString: 1 }, nested),
  fc.jsonValue({ maxDepth: 2 }),
  fc.dictionary(text, text, { maxKeys: 2 }),
)
export const mostly = (arbitrary, otherwise = junk) => fc.oneof({ weight: 7, arbitrary }, otherwise)
export const oneOf = (values) => mostly(fc.constantFrom(...values))
export const headerText = text.map((value) => value.replaceAll(/[^\x20-\x7e\x80-\xff]/g, "?"))
export const urlText = text.map((value) =>
  value.replaceAll(/[^\x21-\x7e]|\//gu, (each) => encodeURIComponent(each.toWellFormed())),
)
export const fill = (template, part) =>
  fc
    .tuple(
      ...template.split(/(\{[^}]*\})/).map((piece) => (piece.startsWith("{") ? part : fc.constant(piece))),
    )
    .map((pieces) => pieces.join(""))

/** Close enough to the schema that many values pass its checks and reach the handler. */
export const near = (schema, name = "") => {
  // A valid wait would only make the test slow.
  if (/^(wait|timeout)_seconds$/.test(name)) return fc.constantFrom(0, -1, 1e308, "soon", [])
  if (name === "cluster") return oneOf(["main"])
  if (schema.enum) return oneOf(schema.enum)
  if (schema.properties) {
    const fields = Object.entries(schema.properties).map(([key, each]) => [key, near(each, key)])
    const requiredKeys = fields
      .map(([key]) => key)
      .filter((key) => schema.required?.includes(key) || key === "timeout_seconds")
    const sparse = fields.map(([key, each]) => [
      key,
      requiredKeys.includes(key) ? each : fc.oneof(fc.constant(undefined), each),
    ])
    return mostly(fc.record(Object.fromEntries(sparse), { requiredKeys }))
  }
  if (schema.items) return mostly(fc.array(near(schema.items), { maxLength: 3 }))
  const byType = { string: fc.oneof(text, fc.constant("a")), integer: number, number, boolean: fc.boolean() }
  return mostly(byType[schema.type] ?? junk)
}

const revision = fc.constantFrom(...protocolVersions)
export const rpc = (method, params) =>
  fc.tuple(revision, params).map(([version, fields]) => {
    const _meta = {
      "io.modelcontextprotocol/protocolVersion": version,
      "io.modelcontextprotocol/clientCapabilities": {},
    }
    const name = encodeHeaderValue(routedName(method, fields) ?? "")
    return {
      headers: { "mcp-protocol-version": version, "mcp-method": method, "mcp-name": name },
      body: JSON.stringify({
        jsonrpc: "2.0",
        id: 1,
        method,
        params: { ...(version >= "2026" && { _meta }), ...fields },
      }),
    }
  })

export const ping = JSON.stringify({
  jsonrpc: "2.0",
  id: 1,
  method: "tools/call",
  params: { name: "list_toolsets" },
})
export const damaged = (whole) =>
  fc
    .tuple(fc.nat(whole.length), fc.nat(8), fc.uint8Array({ maxLength: 8 }))
    .map(([at, cut, bytes]) =>
      Buffer.concat([Buffer.from(whole.slice(0, at)), bytes, Buffer.from(whole.slice(at + cut))]),
    )
export const methods = [
  "initialize",
  "ping",
  "server/discover",
  "tools/list",
  "tools/call",
  "prompts/list",
  "prompts/get",
  "resources/list",
  "resources/read",
  "completion/complete",
  "logging/setLevel",
  "notifications/cancelled",
]
export const someOf = (keys, value) => fc.dictionary(fc.constantFrom(...keys), value, { maxKeys: 3 })
export const anyParams = someOf(
  [
    "name",
    "arguments",
    "uri",
    "cursor",
    "_meta",
    "protocolVersion",
    "capabilities",
    "clientInfo",
    "requestId",
    "ref",
    "level",
  ],
  junk,
)
export const envelope = fc.record(
  { jsonrpc: oneOf(["2.0"]), id: junk, method: oneOf(methods), params: mostly(anyParams) },
  { requiredKeys: ["jsonrpc"] },
)
export const headerNames = [
  "accept",
  "authorization",
  "content-type",
  "content-encoding",
  "host",
  "origin",
  "mcp-session-id",
  "mcp-protocol-version",
  "mcp-method",
  "mcp-name",
  "traceparent",
  "x-request-id",
  "last-event-id",
]
export const verb = fc.constantFrom("GET", "POST", "POST", "PUT", "DELETE", "OPTIONS", "PATCH")
export const query = (keys) =>
  someOf(keys, urlText).map(
    (pairs) =>
      `?${Object.entries(pairs)
        .map((pair) => pair.join("="))
        .join("&")}`,
  )
export const toolCall = ({ name, inputSchema }) =>
  rpc("tools/call", fc.record({ name: fc.constant(name), arguments: near(inputSchema) }))
export const promptArguments = (prompt) => ({
  properties: Object.fromEntries((prompt.arguments ?? []).map(({ name }) => [name, { type: "string" }])),
  required: (prompt.arguments ?? []).map(({ name }) => name),
})
