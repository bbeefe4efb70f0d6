import { execFile } from "node:child_process"
import { existsSync } from "node:fs"
import { delimiter, join } from "node:path"
import { promisify } from "node:util"

/** Runs a program to its end. Rejects, with its stderr, if it fails. */
export const run = promisify(execFile)

/** Looks on PATH, then where packages put daemons, which an ordinary user's PATH often lacks. */
export function findProgram(name: string): string | undefined {
  const path = process.env.PATH?.split(delimiter) ?? []
  return [...path, "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"]
    .map((folder) => join(folder, name))
    .find((file) => existsSync(file))
}
