import { randomUUID } from "node:crypto"
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js"
import { loopback } from "../support/ports.ts"

/**
 * The peer: the official SDK 1.x at its fastest. It has one server per session rather than per
 * request, JSON replies, bare node:http and pre-parsed bodies, and no auth, rate limit or audit.
 */
export function serveWithOfficialSdk(registerTools: (server: McpServer) => void): void {
  const sessions = new Map<unknown, StreamableHTTPServerTransport>()

  async function openSession() {
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: true,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    })
    const server = new McpServer({ name: "peer", version: "0" })
    registerTools(server)
    // The SDK's own types disagree under exactOptionalPropertyTypes.
    await server.connect(transport as Transport)
    return transport
  }

  async function handle(request: IncomingMessage, response: ServerResponse, body: string) {
    const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await openSession())
    await transport.handleRequest(request, response, body === "" ? undefined : JSON.parse(body))
  }

  createServer((request, response) => {
    if (request.url === "/healthz") return void response.end()
    let body = ""
    request.setEncoding("utf8")
    request.on("data", (text) => (body += text))
    request.on("end", () => void handle(request, response, body))
  }).listen(Number(process.env.PORT), loopback)
}
