import { readFile } from "node:fs/promises"
import { join } from "node:path"
import manifest from "../../package.json" with { type: "json" }
import { projectRoot } from "../support/cache.ts"
import { temporaryFolder } from "../support/cleanup.ts"
import { type Daemon, type DaemonOptions, startDaemon } from "../support/daemon.ts"
import { freePort, loopback } from "../support/ports.ts"
import { run } from "../support/programs.ts"

/** A server in a process of its own. Declare it with `await using`, which stops it. */
export interface Server extends Daemon, AsyncDisposable {
  readonly port: number
  readonly secret?: string
  /** Resident memory just after it became ready. */
  readonly idleRssMib: number
  rssMib(): Promise<number>
}

export const mqdeskMain = join(projectRoot, "dist/bin/main.js")

/** Those that `npm start` gives to Node. */
const nodeFlags = manifest.scripts.start.match(/--max-\S+/g) ?? []

export const rssMibOf = async (pid: number): Promise<number> =>
  Number((await run("ps", ["-o", "rss=", "-p", String(pid)])).stdout) / 1024

interface ServerOptions {
  readonly args?: ReadonlyArray<string>
  readonly env?: DaemonOptions["env"]
}

interface MqdeskOptions extends ServerOptions {
  readonly mqttPort?: number
  readonly dataDir?: string | undefined
}

/** `mqdesk serve` on a new data folder. Its rate limiter runs, with a limit that is out of reach. */
export async function startMqdesk({
  args = [],
  env,
  mqttPort = 0,
  dataDir = temporaryFolder("bench"),
}: MqdeskOptions = {}): Promise<Server & { readonly dataDir: string }> {
  const port = await freePort()
  const flags = ["--port", String(port), "--mqtt-port", String(mqttPort), "--data-dir", dataDir]
  const server = await startServer(port, {
    args: [...nodeFlags, mqdeskMain, "serve", ...flags, ...args],
    env: { MQDESK_LIMITS__CALLS_PER_SECOND: "1000000", ...env },
    // Away from any mqdesk.toml in the checkout.
    cwd: dataDir,
  })
  return { ...server, dataDir, secret: (await readFile(join(dataDir, "admin.key"), "utf8")).trim() }
}

/** Runs `peers/NAME.ts`, a script that calls `serveWithOfficialSdk`. */
export async function startPeer(name: string, { args = [], env }: ServerOptions = {}): Promise<Server> {
  const port = await freePort()
  const script = join(import.meta.dirname, "peers", `${name}.ts`)
  return startServer(port, { args: [script, ...args], env: { ...env, PORT: String(port) } })
}

/** Runs Node until the server answers at `healthPath`. */
export async function startServer(
  port: number,
  options: Omit<DaemonOptions, "command" | "isReady">,
  healthPath = "/healthz",
): Promise<Server> {
  const isReady = () => isHealthy(`http://${loopback}:${port}${healthPath}`)
  const daemon = await startDaemon({ ...options, command: process.execPath, isReady })
  const rssMib = () => rssMibOf(daemon.pid)
  return { ...daemon, port, idleRssMib: await rssMib(), rssMib, [Symbol.asyncDispose]: daemon.stop }
}

const isHealthy = (url: string): Promise<boolean> =>
  fetch(url, { signal: AbortSignal.timeout(1_000) }).then(
    (response) => response.status === 200,
    () => false,
  )
