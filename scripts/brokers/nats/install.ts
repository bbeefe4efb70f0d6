import { existsSync } from "node:fs"
import { join } from "node:path"
import { cacheFolder } from "../../support/cache.ts"
import { findProgram, run } from "../../support/programs.ts"

const version = "v2.15.3"
const oldestVersion = "2.12"
const goPackage = `github.com/nats-io/nats-server/v2@${version}`

export const installCommand = `go install ${goPackage}`

async function isRecent(program: string): Promise<boolean> {
  const found = /v(\d+\.\d+)/.exec((await run(program, ["--version"])).stdout)?.[1] ?? ""
  return found.localeCompare(oldestVersion, "en", { numeric: true }) >= 0
}

/** The machine's own nats-server if it is recent enough, else one in the cache, built with Go if need be. */
export async function obtainNats(): Promise<string> {
  const own = findProgram("nats-server")
  if (own !== undefined && (await isRecent(own))) return own

  const folder = cacheFolder(`nats/${version}`)
  const program = join(folder, "nats-server")
  if (existsSync(program)) return program

  const go = findProgram("go")
  if (go === undefined)
    throw new Error(`Neither nats-server ${oldestVersion} or later, nor Go to build it, is installed.`)
  console.error("Building nats-server with Go into .cache/")
  await run(go, ["install", goPackage], { env: { ...process.env, GOBIN: folder }, timeout: 600_000 })
  return program
}
