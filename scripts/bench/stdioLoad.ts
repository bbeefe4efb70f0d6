// A closed loop of calls over a child process's stdin and stdout.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { lineSplitter } from "../../src/mcp/lines.ts"
import { projectRoot } from "../support/cache.ts"
import { onExit, temporaryFolder } from "../support/cleanup.ts"
import { rssMibOf } from "./servers.ts"
import { timeMs } from "./single.ts"
import { throughputOf } from "./statistics.ts"
import type { Throughput } from "./Suite.ts"

export type StdioProcess = Awaited<ReturnType<typeof startStdio>>

/** Starts Node with these arguments and completes the handshake. Declare it with `await using`. */
export async function startStdio(args: ReadonlyArray<string>, env: NodeJS.ProcessEnv = {}) {
  const startedAt = performance.now()
  const child = spawn(process.execPath, args, {
    env: { ...process.env, ...env },
    stdio: ["pipe", "pipe", "ignore"],
  })
  const withdraw = onExit(() => child.kill("SIGKILL"))
  const waiting = new Map<number, PromiseWithResolvers<void>>()
  const split = lineSplitter(Infinity)
  child.stdout.on("data", (chunk: Buffer) => {
    for (const line of split(chunk).map(String)) {
      // Servers put the id first or last; searching the ends spares parsing a large result.
      const id = Number(/"id":(\d+)/.exec(line.slice(0, 40) + line.slice(-40))?.[1])
      const failed = !line.includes('"result":') || line.includes('"isError":true')
      if (failed) waiting.get(id)?.reject(new Error(`A call failed: ${line.slice(0, 1000)}`))
      else waiting.get(id)?.resolve()
      waiting.delete(id)
    }
  })
  const exited = once(child, "close").then(() =>
    waiting.forEach((call) => call.reject(new Error("The process ended"))),
  )

  let lastId = 0
  const request = (method: string, params: object) => {
    const call = Promise.withResolvers<void>()
    waiting.set(++lastId, call)
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: lastId, method, params })}\n`)
    return call.promise
  }
  await request("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "mqdesk-bench", version: "0" },
  })
  const startMs = performance.now() - startedAt
  child.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

  async function load(
    method: string,
    params: () => object,
    inFlight: number,
    seconds: number,
  ): Promise<Throughput> {
    const latencies: Array<number> = []
    const endAt = performance.now() + seconds * 1000
    const loop = async () => {
      while (performance.now() < endAt) latencies.push(await timeMs(() => request(method, params())))
    }
    const cpuBefore = process.cpuUsage()
    const elapsedMs = await timeMs(() => Promise.all(Array.from({ length: inFlight }, loop)))
    return throughputOf(latencies, elapsedMs, cpuBefore)
  }

  return {
    startMs,
    request,
    load,
    rssMib: () => rssMibOf(child.pid ?? 0),
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL")
      await exited
      withdraw()
    },
  }
}

export const startMcpRemote = (url: string): Promise<StdioProcess> =>
  startStdio(
    [join(projectRoot, "node_modules/mcp-remote/dist/proxy.js"), url, "--transport", "http-only", "--silent"],
    {
      MCP_REMOTE_CONFIG_DIR: temporaryFolder("mcp-remote"),
    },
  )
