// Starts the service and calls it, on connections that can be dropped.
import { fork } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { Agent, type IncomingMessage, request } from "node:http"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { setTimeout as sleep } from "node:timers/promises"
import { onExit } from "../support/cleanup.ts"
import type { Usage } from "./service.ts"

export interface Interruption {
  readonly how: "cancelled" | "dropped"
  readonly afterMs: number
}

export type Client = Awaited<ReturnType<typeof startService>>

// Longer than any call's own deadline here, so only a hang reaches it.
const patienceMs = 60_000

export async function startService(settings: object) {
  const secret = randomUUID()
  const child = fork(join(import.meta.dirname, "service.ts"), {
    execArgv: ["--expose-gc", "--report-exclude-network"],
    env: { ...process.env, SOAK_SETTINGS: JSON.stringify({ ...settings, operator_key: secret }) },
  })
  onExit(() => child.kill("SIGKILL"))
  child.on("exit", (code, signal) => {
    console.error(`FAILED: the service ended (${signal ?? code})`)
    process.exit(1)
  })
  const [url] = await once(child, "message")
  const agent = new Agent({ keepAlive: true })
  const headers: Record<string, string> = {
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    authorization: `Bearer ${secret}`,
  }

  const post = async (message: object, signal = AbortSignal.timeout(patienceMs)) => {
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      request(`${url}/mcp?toolsets=all`, { method: "POST", agent, headers, signal }, resolve)
        .on("error", reject)
        .end(JSON.stringify({ jsonrpc: "2.0", ...message })),
    )
    const body = await text(response)
    return { response, reply: body === "" ? undefined : JSON.parse(body) }
  }

  const params = {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "soak", version: "1" },
  }
  const { response: opened } = await post({ id: 0, method: "initialize", params })
  headers["mcp-session-id"] = String(opened.headers["mcp-session-id"])

  const outcomes = new Map<string, Record<string, number>>()
  let lastId = 0

  const attempt = async (name: string, args: object, interruption?: Interruption) => {
    const id = ++lastId
    const cancelling =
      interruption?.how === "cancelled" &&
      sleep(interruption.afterMs).then(() =>
        post({ method: "notifications/cancelled", params: { requestId: id } }),
      )
    const drop = interruption?.how === "dropped" ? AbortSignal.timeout(interruption.afterMs) : undefined
    try {
      const [{ response, reply }] = await Promise.all([
        post({ id, method: "tools/call", params: { name, arguments: args } }, drop),
        cancelling,
      ])
      if (reply === undefined && cancelling) return { outcome: "cancelled" }
      if (response.statusCode === 503) return { outcome: "unavailable" }
      if (reply?.result === undefined) return { outcome: `fault: HTTP ${response.statusCode}` }
      if (!reply.result.isError) return { outcome: "ok", value: reply.result.structuredContent ?? {} }
      const { code, message } = JSON.parse(reply.result.content[0].text)
      return { outcome: message.includes("audit record could not be stored") ? "unaudited" : String(code) }
    } catch (error) {
      return { outcome: drop?.aborted ? "dropped" : `fault: ${error}` }
    }
  }

  return {
    /** How each tool's calls ended. */
    outcomes,
    /** Gives the result only if the service confirmed the call. */
    async call<Result = object>(name: string, args: object, interruption?: Interruption) {
      const { outcome, value } = await attempt(name, args, interruption)
      const counts = outcomes.get(name) ?? {}
      outcomes.set(name, { ...counts, [outcome]: (counts[outcome] ?? 0) + 1 })
      return value as Result | undefined
    },
    disconnect: () => agent.destroy(),
    async usage(): Promise<Usage> {
      child.send("usage")
      return (await once(child, "message"))[0]
    },
  }
}
