// Installs Confluent's MCP server into `.cache/`, once. No package's install script runs: the native addon is
// compiled here, against conda-forge's librdkafka.
import { writeFile } from "node:fs/promises"
import { join } from "node:path"
import { cached, cacheFolder } from "../../support/cache.ts"
import { findProgram, run } from "../../support/programs.ts"

const release = "1.5.0"
const librdkafka = "librdkafka=2.14.1"
const nodeHeaders = `node-linux-${process.arch}`
const dependencies = {
  "@confluentinc/mcp-confluent": release,
  // Written for librdkafka 2.14.
  "@confluentinc/kafka-javascript": "1.9.1",
  "node-gyp": "11.5.0",
  [nodeHeaders]: process.versions.node,
}

/** Without this, the server sends telemetry. */
export const noTelemetry = { DO_NOT_TRACK: "true" }

const cache = "mcp-confluent"
const name = `${release}-node-${process.versions.modules}`

const runIn = (cwd: string, command: ReadonlyArray<string>, env: NodeJS.ProcessEnv = {}) =>
  run("nice", command, { cwd, env: { ...process.env, ...noTelemetry, ...env }, maxBuffer: Infinity })

function compileAddon(draft: string) {
  const modules = join(draft, "node_modules")
  const nodeGyp = [process.execPath, join(modules, "node-gyp/bin/node-gyp.js")]
  const build = ["rebuild", "--release", "--jobs=1"]
  return runIn(join(modules, "@confluentinc/kafka-javascript"), [...nodeGyp, ...build], {
    // Not as a flag, which the user's own npm setting would override.
    npm_config_nodedir: join(modules, nodeHeaders),
    BUILD_LIBRDKAFKA: "0",
    CXXFLAGS: "-O3",
    CPATH: join(draft, "conda/include/librdkafka"),
    LIBRARY_PATH: join(draft, "conda/lib"),
    // Where the library will be once the draft is moved in.
    LD_RUN_PATH: join(cacheFolder(cache), name, "conda/lib"),
  })
}

/** The server's entry file. */
export async function obtainMcpConfluent(): Promise<string> {
  const folder = await cached(cache, name, async (draft) => {
    const missing = ["micromamba", "g++", "make", "python3"].filter((program) => !findProgram(program))
    if (process.platform !== "linux") missing.unshift("Linux")
    if (missing.length > 0) throw new Error(`Building mcp-confluent's addon needs ${missing.join(", ")}.`)
    console.error(`Installing mcp-confluent ${release} into .cache/, which takes a few minutes`)
    await writeFile(join(draft, "package.json"), JSON.stringify({ private: true, dependencies }))
    await runIn(draft, ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"])
    const channel = ["--override-channels", "--channel", "conda-forge"]
    await runIn(draft, [
      "micromamba",
      "create",
      "--yes",
      "--prefix",
      join(draft, "conda"),
      ...channel,
      librdkafka,
    ])
    await compileAddon(draft)
  })
  return join(folder, "node_modules/@confluentinc/mcp-confluent/dist/index.js")
}
