import { globSync, readFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { expect, it } from "vitest"

const src = join(import.meta.dirname, "../src")

// An entry of src/ may import only from earlier rows.
const layers = [
  ["version.ts", "StartupError.ts", "schema"],
  ["config"],
  ["wire", "logging.ts", "tracing.ts"],
  ["store", "bridge"],
  ["access"],
  ["catalog"],
  ["http", "toolkit.ts"],
  ["mcp", "mqtt", "rocketmq", "mailbox", "nats"],
  ["state.ts", "brokers.ts"],
  ["app.ts", "doctor", "migrate"],
  ["cli"],
  ["main.ts", "index.ts"],
]
const entryOf = (path) => path.split("/")[0]
const layerOf = (path) => layers.findIndex((entries) => entries.includes(entryOf(path)))

it("imports run one way", () => {
  const files = globSync("**/*.ts", { cwd: src })
  expect(new Set(files.map(entryOf))).toEqual(new Set(layers.flat()))
  const wrongWay = files.flatMap((file) =>
    [...readFileSync(join(src, file), "utf8").matchAll(/(?:from |import[ (])"(\.[^"]+\.ts)"/g)]
      .map(([, path]) => join(dirname(file), path))
      .filter((target) => entryOf(target) !== entryOf(file) && layerOf(target) >= layerOf(file))
      .map((target) => `${file} imports ${target}`),
  )
  expect(wrongWay).toEqual([])
})
