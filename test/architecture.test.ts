import { globSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"

const src = join(import.meta.dirname, "../src")
const files = globSync("**/*.ts", { cwd: src })
const imports = files.flatMap((file) =>
  [...readFileSync(join(src, file), "utf8").matchAll(/(?:from |import[ (])"(\.[^"]+\.ts)"/g)].map(
    ([, path]) => ({
      file,
      target: join(dirname(file), path),
    }),
  ),
)

const entryOf = (path) => path.split("/")[0]
const pluginOf = (path) => (entryOf(path) === "plugins" ? path.split("/")[1] : undefined)
const offenders = (isWrong) => imports.filter(isWrong).map(({ file, target }) => `${file} imports ${target}`)

it("a plugin imports only the toolkit, lib and itself", () => {
  const isAllowed = (file, target) =>
    ["toolkit", "lib"].includes(entryOf(target)) || pluginOf(target) === pluginOf(file)
  expect(offenders(({ file, target }) => pluginOf(file) && !isAllowed(file, target))).toEqual([])
})

it("only app.ts names a plugin, and it names each one", () => {
  expect(offenders(({ file, target }) => pluginOf(target) && !pluginOf(file) && file !== "app.ts")).toEqual(
    [],
  )
  const named = imports.filter(({ file }) => file === "app.ts").map(({ target }) => pluginOf(target))
  expect(new Set(named)).toEqual(new Set(files.map(pluginOf).filter(Boolean)))
})

it("the package exports every module of the toolkit that a plugin imports", () => {
  const exported = new Set(
    imports.filter(({ file }) => file === "toolkit/index.ts").map(({ target }) => target),
  )
  expect(
    offenders(({ file, target }) => pluginOf(file) && entryOf(target) === "toolkit" && !exported.has(target)),
  ).toEqual([])
})

// An entry of src/ may import only from earlier rows.
const layers = [
  ["lib"],
  ["toolkit"],
  ["config", "plugins"],
  ["store"],
  ["access"],
  ["runtime"],
  ["http"],
  ["mcp", "app.ts"],
  ["cli"],
  ["main.ts", "index.ts"],
]
const layerOf = (path) => layers.findIndex((entries) => entries.includes(entryOf(path)))

it("the core's imports run one way, apart from the services that toolkit/core.ts hands on", () => {
  expect(new Set(files.map(entryOf))).toEqual(new Set(layers.flat()))
  const isUpward = (file, target) => entryOf(target) !== entryOf(file) && layerOf(target) >= layerOf(file)
  expect(offenders(({ file, target }) => file !== "toolkit/core.ts" && isUpward(file, target))).toEqual([])
})
