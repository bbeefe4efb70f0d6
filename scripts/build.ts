// Bundles the command line into dist/bin and the console into dist/console, unless they are newer than their sources.
// One tree-shaken file starts in a third of the time that Effect's hundreds of modules take.
import { copyFileSync, globSync, rmSync, statSync } from "node:fs"
import { isBuiltin } from "node:module"
import { basename, join, parse } from "node:path"
import { buildConsole } from "./buildConsole.ts"
import { projectRoot } from "./support/cache.ts"

const folder = join(projectRoot, "dist/bin")

// V8 then compiles the bundle once rather than at every start. The cache is code, so it goes where only those who can
// change the program can write, not in Node's default under /tmp. Where it can't be written, nothing is cached.
const compileCache = `process.getBuiltinModule("node:module").enableCompileCache(import.meta.dirname + "/../../node_modules/.cache/mqdesk");`

// Kafka's client takes longer to import than all the rest, mostly for consumers and schema registries that go unused.
const bundled = /^(effect|@effect|@platformatic\/kafka|src)\b/
const packageOf = (path: string) => /^.*node_modules[\\/]((?:@[^\\/]+[\\/])?[^\\/]+)/.exec(path)
/** The client's dependencies are bundled with it, so every package but Effect's is part of it. */
const isInKafkaClient = (path: string) => !/^@?effect\b/.test(packageOf(path)?.[1] ?? "effect")

const changedAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0
const inputs = globSync(["src/**", "package*.json", "scripts/build*.ts"], { cwd: projectRoot })
const builtAt = changedAt(join(folder, "main.js"))

if (inputs.some((path) => changedAt(join(projectRoot, path)) >= builtAt)) {
  const { build } = await import("rolldown")
  await buildConsole(build)
  rmSync(folder, { recursive: true, force: true })
  const { output } = await build({
    cwd: projectRoot,
    input: "src/main.ts",
    platform: "node",
    // Effect names its fields by constants, and V8 looks up a computed name more slowly.
    optimization: { inlineConst: { mode: "all", pass: 3 } },
    external: (id, importer = "") =>
      /^[@\w]/.test(id) && !bundled.test(id) && (isBuiltin(id) || !isInKafkaClient(importer)),
    // This entry has its WebAssembly inline, where the default reads it from a file beside itself.
    resolve: { alias: { "@platformatic/wasm-utils": "@platformatic/wasm-utils/bundled" } },
    treeshake: { moduleSideEffects: (id, isExternal) => !isExternal && !isInKafkaClient(id) },
    output: {
      dir: folder,
      format: "esm",
      minify: "dce-only",
      comments: false,
      banner: (chunk) => (chunk.isEntry ? compileCache : ""),
    },
  })
  // The bundle holds these packages' code, so their licences have to go with it.
  const modules = output.flatMap((file) => (file.type === "chunk" ? file.moduleIds : []))
  for (const [home = "", name = ""] of modules.filter(isInKafkaClient).map((path) => packageOf(path) ?? []))
    for (const file of globSync("{LICENSE,license,NOTICE}*", { cwd: home }))
      copyFileSync(join(home, file), join(folder, `${parse(file).name.toUpperCase()}.${basename(name)}`))
  copyFileSync(join(projectRoot, "node_modules/effect/LICENSE"), join(folder, "LICENSE.effect"))
}
