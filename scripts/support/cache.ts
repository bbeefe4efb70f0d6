import { mkdirSync } from "node:fs"
import { join } from "node:path"

export const projectRoot = join(import.meta.dirname, "../..")

/** A folder under the ignored `.cache/`, created if needed. */
export function cacheFolder(name: string): string {
  const folder = join(projectRoot, ".cache", name)
  mkdirSync(folder, { recursive: true })
  return folder
}
