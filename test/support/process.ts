// The real command line, in a process of its own.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { endpoint } from "./app.ts"

/** The bundle that ships. */
export const main = join(import.meta.dirname, "../../dist/bin/main.js")

export const spawnCli = (args, { env = {}, cwd, entry = main } = {}) => {
  const child = spawn(process.execPath, [entry, ...args], { env: { ...process.env, ...env }, cwd })
  const output = { stdout: "", stderr: "" }
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text))
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text))
  const exited = once(child, "close").then(([code]) => ({ code, ...output }))
  return { child, output, exited }
}

export const runCli = (args, options) => spawnCli(args, options).exited

/** Starts `mqdesk serve` and resolves once it is ready. */
export const startService = async (folder, { args = [], port = 0, secret, ...options } = {}) => {
  const env = { MQDESK_LIMITS__CALLS_PER_SECOND: "1000000", ...options.env }
  const { child, output, exited } = spawnCli(
    ["serve", "--data-dir", folder, "--port", String(port), "--mqtt-port", "0", ...args],
    { ...options, env },
  )
  const url = await new Promise((resolve, reject) => {
    child.stdout.on("data", () => {
      const ready = /ready at (\S+)/.exec(output.stdout)
      if (ready) resolve(ready[1])
    })
    exited.then(({ stderr }) => reject(new Error(`mqdesk did not start: ${stderr}`)))
  })
  const mcp = endpoint(url, secret ?? readFileSync(join(folder, "admin.key"), "utf8").trim())
  const stop = async (signal = "SIGTERM") => {
    child.kill(signal)
    const result = await exited
    await mcp.closeClients()
    return result
  }
  return { ...mcp, child, output, stop }
}
