// A ping through the bridge, behind more parked fetches than it has slots.
import { spawn } from "node:child_process"
import { createInterface } from "node:readline"
import { loopback } from "../../support/ports.ts"
import type { LimitRow } from "../LimitRow.ts"
import { mqdeskMain } from "../servers.ts"
import { callOnce } from "../single.ts"

const line = (id: number | string, method: string, params = {}) =>
  `${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`

export default [
  {
    label: "A ping behind 64 parked fetches in the bridge",
    prepare: async ({ server, mcp, scale, signal }) => {
      await callOnce(mcp.callTool("create_mailbox", { name: "quiet" }))
      const bridge = spawn(
        process.execPath,
        [mqdeskMain, "bridge", `http://${loopback}:${server.port}/mcp`],
        {
          env: { ...process.env, MQDESK_KEY: server.secret },
          stdio: ["pipe", "pipe", "ignore"],
        },
      )
      signal.addEventListener("abort", () => bridge.kill("SIGKILL"))
      const replies = createInterface(bridge.stdout)[Symbol.asyncIterator]()
      const ping = async () => {
        bridge.stdin.write(line("ping", "ping"))
        const { value } = await replies.next()
        if (!String(value).includes('"id":"ping","result"')) throw new Error(`The ping waited for ${value}`)
      }
      await ping()
      return () => {
        const fetch = { name: "fetch_messages", arguments: { mail_address: "quiet", wait_seconds: 20 } }
        for (let id = 0; id < 64 * scale; id++) bridge.stdin.write(line(id, "tools/call", fetch))
        return ping()
      }
    },
  },
] satisfies ReadonlyArray<LimitRow>
