import { existsSync, rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { beforeAll, describe, expect, it, onTestFinished } from "vitest"
import manifest from "../../package.json" with { type: "json" }
import { cacheFolder } from "../../scripts/support/cache.ts"
import { run } from "../../scripts/support/programs.ts"
import { withAgents } from "../mailbox/registrySupport.ts"
import { tempFolder } from "../support/app.ts"
import { runCli, startService } from "../support/process.ts"

const packageName = "@huggingface/transformers"
const version = manifest.peerDependencies[packageName].replace("^", "")
const prefix = cacheFolder(`transformers-${version}`)
const env = {
  NODE_PATH: join(prefix, "node_modules"),
  MQDESK_MAILBOX__EMBEDDING_MODEL: "Xenova/all-MiniLM-L6-v2",
}

const dataFolder = () => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true }))
  symlinkSync(cacheFolder("models"), join(folder, "models"))
  return folder
}

const failedStart = async (changes) => {
  const args = ["serve", "--data-dir", dataFolder(), "--port", "0", "--mqtt-port", "0"]
  const { code, stderr } = await runCli(args, { env: { ...env, MQDESK_LOG__LEVEL: "error", ...changes } })
  expect(code).not.toBe(0)
  return stderr.trim().split("\n")
}

describe("semantic discovery", () => {
  // At nearly 500 MB it is no dev dependency. Its install scripts only fetch GPU libraries.
  beforeAll(async () => {
    if (existsSync(join(env.NODE_PATH, ".package-lock.json"))) return
    await run("npm", [
      "install",
      "--prefix",
      prefix,
      "--ignore-scripts",
      "--no-audit",
      `${packageName}@${version}`,
    ])
  }, 600_000)

  it("names a missing model in one line", async () => {
    const lines = await failedStart({ MQDESK_MAILBOX__EMBEDDING_MODEL: join(prefix, "no/such/model") })
    expect(lines).toEqual([expect.stringContaining("cannot load the embedding model")])
  })

  it("finds by meaning, and embeds nothing again after a restart", { timeout: 300_000 }, async () => {
    const folder = dataFolder()
    const start = async () => {
      const service = await startService(folder, { env })
      onTestFinished(() => service.stop())
      return withAgents(service)
    }
    const embeddings = () => {
      using database = new DatabaseSync(join(folder, "mqdesk.db"), { readOnly: true })
      return database
        .prepare("SELECT key, revision FROM entries WHERE bucket = 'agent_embeddings' ORDER BY key")
        .all()
    }
    const first = await start()
    await first.register("a", "translator")
    await first.register("b", "Bakes bread")
    await first.register("c", "translator")
    await first.register("d", "Weather forecasts")
    await first.register("b", "Repairs bicycles")
    await first.call("unregister_agent", { name: "c" })
    expect(await first.discover("convert English to French")).toMatchObject({
      ranking: "semantic",
      agents: [{ name: "a" }],
    })
    await first.stop()
    const stored = embeddings()
    expect(stored.map((row) => row.key)).toEqual(["a", "b", "d"])

    const second = await start()
    expect((await second.names("my bike has a flat tyre"))[0]).toBe("b")
    expect(embeddings()).toEqual(stored)
  })
})
