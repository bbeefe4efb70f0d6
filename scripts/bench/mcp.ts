import { loopback } from "../support/ports.ts"
import type { Workload } from "./load.ts"
import type { Server } from "./servers.ts"

export type Revision = "2025-11-25" | "2026-07-28"

type Params = Readonly<Record<string, unknown>>

/** Builds workloads for one server on one revision. Pass a function to vary the input per call. */
export interface McpConnection {
  callTool(name: string, args?: Params | ((id: number) => Params)): Workload
  /** `name` is the tool, prompt or URI that 2026-07-28 repeats in the Mcp-Name header. */
  request(method: string, params: Params | ((id: number) => Params), name?: string): Workload
}

const clientInfo = { name: "mqdesk-bench", version: "0" }

const requestMeta = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
}

/** On 2025-11-25 this opens a session, which all of the load's connections then share. */
export async function connectMcp(server: Server, revision: Revision, path = "/mcp"): Promise<McpConnection> {
  const isStateless = revision === "2026-07-28"
  const common = {
    "Content-Type": "application/json",
    Accept: "application/json, text/event-stream",
    "MCP-Protocol-Version": revision,
    ...(server.secret !== undefined && { Authorization: `Bearer ${server.secret}` }),
  }
  const url = `http://${loopback}:${server.port}${path}`
  const session = isStateless ? {} : await openSession(url, common, revision)

  const request: McpConnection["request"] = (method, params, name) => {
    const encode = (value: Params) => JSON.stringify(isStateless ? { ...value, _meta: requestMeta } : value)
    const constant = typeof params === "function" ? "" : encode(params)
    const paramsText = (id: number) => (typeof params === "function" ? encode(params(id)) : constant)
    const routing = { "Mcp-Method": method, ...(name !== undefined && { "Mcp-Name": name }) }
    return {
      port: server.port,
      path,
      headers: { ...common, ...(isStateless ? routing : session) },
      body: (id) => `{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${paramsText(id)}}`,
      isSuccess,
    }
  }
  return {
    request,
    callTool: (name, args = {}) =>
      request(
        "tools/call",
        typeof args === "function" ? (id) => ({ name, arguments: args(id) }) : { name, arguments: args },
        name,
      ),
  }
}

// Searching costs far less than parsing. Quotes inside JSON strings are escaped, so text can't match.
function isSuccess(body: Buffer, id: number): boolean {
  const text = body.toString("latin1")
  return text.includes('"result":') && text.includes(`"id":${id}`) && !text.includes('"isError":true')
}

async function openSession(url: string, headers: Record<string, string>, revision: Revision) {
  const post = async (message: Params, session: Record<string, string> = {}) => {
    const response = await fetch(url, {
      method: "POST",
      headers: { ...headers, ...session },
      body: JSON.stringify({ jsonrpc: "2.0", ...message }),
      signal: AbortSignal.timeout(10_000),
    })
    const text = await response.text()
    if (!response.ok) throw new Error(`The handshake failed with status ${response.status}: ${text}`)
    return response
  }
  const params = { protocolVersion: revision, capabilities: {}, clientInfo }
  const response = await post({ id: 0, method: "initialize", params })
  const id = response.headers.get("mcp-session-id")
  if (id === null) throw new Error("`initialize` issued no session id")
  const session = { "Mcp-Session-Id": id }
  await post({ method: "notifications/initialized" }, session)
  return session
}
