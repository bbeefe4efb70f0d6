import { globSync } from "node:fs"
import { dirname } from "node:path"
import type { Launcher } from "./Launcher.ts"

/** Every folder here that has a `launcher.ts` is a broker of that name. */
export const brokerNames: ReadonlyArray<string> = globSync("*/launcher.ts", { cwd: import.meta.dirname })
  .map(dirname)
  .toSorted()

export async function loadLauncher(name: string): Promise<Launcher> {
  const { launcher }: { launcher: Launcher } = await import(`./${name}/launcher.ts`)
  return launcher
}
