// Requests that are large in one way each, and must be refused.
import { loopback } from "../../support/ports.ts"
import type { LimitRow, Scene } from "../LimitRow.ts"

async function expectRefusal({ mcp, signal }: Scene, body: string) {
  const { port, path, headers } = mcp.request("ping", {})
  const response = await fetch(`http://${loopback}:${port}${path}`, { method: "POST", headers, body, signal })
  const text = await response.text()
  if (response.ok && !text.includes('"isError":true')) throw new Error(`Not refused: ${text.slice(0, 200)}`)
}

/** The arguments are as large as a request may be, so ten times the size is ten requests in a row. */
const refused = (label: string, tool: string, args: () => string): LimitRow => ({
  label,
  prepare: async (scene) => {
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${tool}","arguments":${args()}}}`
    return async () => {
      for (let round = 0; round < scene.scale; round++) await expectRefusal(scene, body)
    }
  },
})

const zeros = (count: number) => `[${"0,".repeat(count - 1)}0]`
const fields = (count: number) => `{${Array.from({ length: count }, (_, n) => `"clientid${n}":0`).join()}}`
const clients = "get_api_v5_clients"

export default [
  refused("4 million zeros in a list", clients, () => `{"query":{"clientid":${zeros(4e6)}}}`),
  refused("3 million zeros inside a string", clients, () => `{"query":{"clientid":"${zeros(3e6)}"}}`),
  refused("3 million nested brackets", clients, () => "[".repeat(3e6) + "]".repeat(3e6)),
  refused("20,000 unknown fields", clients, () => `{"query":${fields(20_000)}}`),
] satisfies ReadonlyArray<LimitRow>
