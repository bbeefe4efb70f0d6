// Bundles the command line into dist/bin, unless that is newer than its sources.
// One tree-shaken file starts in a third of the time that Effect's hundreds of modules take.
import { copyFileSync, globSync, rmSync, statSync } from "node:fs"
import { join } from "node:path"
import { projectRoot } from "./support/cache.ts"

const folder = join(projectRoot, "dist/bin")

// V8 then compiles the bundle once rather than at every start. The cache is code, so it goes where only those who can
// change the program can write, not in Node's default under /tmp. Where it can't be written, nothing is cached.
const compileCache = `process.getBuiltinModule("node:module").enableCompileCache(import.meta.dirname + "/../../node_modules/.cache/mqdesk");`

const changedAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0
const inputs = globSync(["src/**", "package*.json", "scripts/build.ts"], { cwd: projectRoot })
const builtAt = changedAt(join(folder, "main.js"))

if (inputs.some((path) => changedAt(join(projectRoot, path)) >= builtAt)) {
  const { build } = await import("rolldown")
  rmSync(folder, { recursive: true, force: true })
  await build({
    cwd: projectRoot,
    input: "src/main.ts",
    platform: "node",
    external: (id) => /^[@\w]/.test(id) && !/^(effect|@effect|src)\b/.test(id),
    treeshake: { moduleSideEffects: "no-external" },
    output: {
      dir: folder,
      format: "esm",
      minify: "dce-only",
      comments: false,
      banner: (chunk) => (chunk.isEntry ? compileCache : ""),
    },
  })
  // The bundle holds Effect's code, so its licence has to go with it.
  copyFileSync(join(projectRoot, "node_modules/effect/LICENSE"), join(folder, "LICENSE.effect"))
}
