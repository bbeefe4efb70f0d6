import { spawn } from "node:child_process"
import { setTimeout as sleep } from "node:timers/promises"
import { onExit } from "./cleanup.ts"

export interface DaemonOptions {
  readonly command: string
  readonly args: ReadonlyArray<string>
  /** Added to this process's environment. */
  readonly env?: Readonly<Record<string, string | undefined>>
  readonly cwd?: string
  /** Polled, with the output so far, until it answers true. */
  readonly isReady: (log: string) => boolean | Promise<boolean>
  readonly readyTimeoutMs?: number
}

export interface Daemon {
  readonly pid: number
  /** Milliseconds from spawn to ready. */
  readonly startMs: number
  /** Stdout and stderr so far. */
  log(): string
  /** Resolves once the process has gone. Safe to call twice. */
  stop(signal?: NodeJS.Signals): Promise<void>
}

const pollMs = 5
const stopGraceMs = 5_000
const maxLogLength = 16 * 1024 * 1024

/** Spawns a long-running process and waits until it is ready. It is killed when this process exits. */
export async function startDaemon(options: DaemonOptions): Promise<Daemon> {
  const { command, args, env, cwd, isReady, readyTimeoutMs = 30_000 } = options
  const spawnedAt = performance.now()
  const child = spawn(command, args, {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
  })
  const withdrawKill = onExit(() => child.kill("SIGKILL"))

  let log = ""
  const record = (text: string) => {
    log += text
    if (log.length > maxLogLength) log = log.slice(-maxLogLength / 2)
  }
  child.stdout.setEncoding("utf8").on("data", record)
  child.stderr.setEncoding("utf8").on("data", record)
  child.on("error", (error) => record(`${error.message}\n`))

  let hasEnded = false
  const ended = new Promise<void>((resolve) =>
    child.on("close", () => {
      hasEnded = true
      withdrawKill()
      resolve()
    }),
  )

  const stop = async (signal: NodeJS.Signals = "SIGTERM") => {
    child.kill(signal)
    // A test may have paused the process to play a mute server.
    child.kill("SIGCONT")
    const force = setTimeout(() => child.kill("SIGKILL"), stopGraceMs)
    await ended
    clearTimeout(force)
  }

  while (child.pid === undefined || !(await isReady(log))) {
    if (hasEnded || performance.now() - spawnedAt > readyTimeoutMs) {
      const problem = hasEnded ? "ended before it was ready" : `was not ready in ${readyTimeoutMs} ms`
      await stop()
      throw new Error(`${[command, ...args].join(" ")} ${problem}:\n${log.slice(-4_000)}`)
    }
    await sleep(pollMs)
  }
  return { pid: child.pid, startMs: performance.now() - spawnedAt, log: () => log, stop }
}
