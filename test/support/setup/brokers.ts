// Obtains each broker once, and ends the run by naming what was skipped.
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import type { TestProject } from "vitest/node"
import { brokerNames, loadLauncher } from "../../../scripts/brokers/launchers.ts"

declare module "vitest" {
  interface ProvidedContext {
    /** Why each missing broker could not be had, and the file where workers list the suites they skip. */
    missingBrokers: Record<string, { reason: string; skipList: string }>
  }
}

export default async function setup(project: TestProject) {
  const folder = mkdtempSync(join(tmpdir(), "mqdesk-skipped-"))
  const missing: Record<string, { reason: string; skipList: string }> = {}
  for (const name of brokerNames) {
    const launcher = await loadLauncher(name)
    await launcher.obtain().catch((error: Error) => {
      const reason = `${error.message}\nInstall it with: ${launcher.installCommand}`
      missing[name] = { reason, skipList: join(folder, name) }
    })
  }
  project.provide("missingBrokers", missing)

  return () => {
    for (const [name, { reason, skipList }] of Object.entries(missing)) {
      if (!existsSync(skipList)) continue
      console.warn(`Skipped these suites, which need ${name}:\n${readFileSync(skipList, "utf8")}${reason}`)
    }
    rmSync(folder, { recursive: true })
  }
}
