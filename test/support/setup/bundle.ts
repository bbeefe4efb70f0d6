// Tests spawn the bundle that ships, so it must not be older than the source.
import { join } from "node:path"
import { projectRoot } from "../../../scripts/support/cache.ts"
import { run } from "../../../scripts/support/programs.ts"

export default async function setup() {
  await run(process.execPath, [join(projectRoot, "scripts/build.ts")])
}
