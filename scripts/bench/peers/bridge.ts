// The server behind both bridges. It does next to nothing, so that the bridge is what is measured.
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { loopback } from "../../support/ports.ts"

const textResult = (text: string) => JSON.stringify({ content: [{ type: "text", text }] })

const results = new Map([
  [
    "initialize",
    JSON.stringify({
      protocolVersion: "2025-11-25",
      capabilities: { tools: {} },
      serverInfo: { name: "peer", version: "0" },
    }),
  ],
  ["small", textResult("ok")],
  ["large", textResult("0123456789abcde ".repeat(65_536))],
])

createServer((request, response) => {
  if (request.method !== "POST")
    return void response
      .writeHead(request.url === "/healthz" ? 200 : request.url === "/mcp" ? 405 : 404)
      .end()
  void json(request).then((message) => {
    const { id, method, params } = message as { id?: unknown; method: string; params?: { name?: string } }
    if (id === undefined) return response.writeHead(202).end()
    const body = `{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${results.get(params?.name ?? method) ?? "{}"}}`
    return response
      .writeHead(200, {
        "content-type": "application/json",
        "content-length": body.length,
        "mcp-session-id": "one",
      })
      .end(body)
  })
}).listen(Number(process.env.PORT), loopback)
