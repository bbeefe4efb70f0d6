import { mkdtempSync, rmSync } from "node:fs"
import { constants, tmpdir } from "node:os"
import { join } from "node:path"

const pending = new Set<() => void>()

// Newest first, so that a process goes before the folder that it writes to.
process.on("exit", () => [...pending].toReversed().forEach((cleanUp) => cleanUp()))

// A signal's default action skips "exit" listeners.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]))
}

/** Runs a synchronous clean-up when this process ends. Returns a function that withdraws it. */
export function onExit(cleanUp: () => void): () => void {
  pending.add(cleanUp)
  return () => pending.delete(cleanUp)
}

/** A private folder that lasts until this process ends. */
export function temporaryFolder(name: string): string {
  const folder = mkdtempSync(join(tmpdir(), `mqdesk-${name}-`))
  onExit(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }))
  return folder
}
