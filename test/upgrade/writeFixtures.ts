// `npm run fixtures -- CHECKOUT` has the release that is built in CHECKOUT write fixtures/VERSION.
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { basename, join, resolve } from "node:path"
import { startNats } from "../../scripts/brokers/nats/server.ts"
import { temporaryFolder } from "../../scripts/support/cleanup.ts"
import { agents, auditLog, embeddedBroker, mailByGroup, toolsByKey } from "./answers.ts"
import { deployment } from "./deployment.ts"
import { writeEmbeddedBroker, writeKeys, writeMail, writeSessions } from "./scene.ts"
import { dumpStreams } from "./streams.ts"

const [checkout] = process.argv.slice(2)
if (checkout === undefined) {
  console.error("Usage: npm run fixtures -- CHECKOUT")
  process.exit(2)
}
const entry = resolve(checkout, "dist/bin/main.js")
const { version } = JSON.parse(readFileSync(resolve(checkout, "package.json"), "utf8"))
const target = join(import.meta.dirname, "fixtures", version)

const save = (name, value) => writeFileSync(join(target, name), `${JSON.stringify(value, null, 1)}\n`)

const whileServing = async ({ serve }, use) => {
  const service = await serve()
  try {
    return await use(service)
  } finally {
    await service.stop()
  }
}

/** Fills a store, has `copyStore` save it, and then records what the release itself reads from it. */
const writeFixture = async (name, storeUrl, copyStore) => {
  const folder = temporaryFolder("fixture")
  const release = deployment({ folder, storeUrl, entry })
  const hasEmbeddedBroker = storeUrl === undefined

  const written = await whileServing(release, async (service) => {
    const { keys, deadSecrets } = await writeKeys(release.cli)
    await writeMail(service, keys)
    if (hasEmbeddedBroker) await writeEmbeddedBroker(service)
    const sessions = await writeSessions(service)
    return { writtenAt: Date.now(), adminSecret: service.secret, keys, deadSecrets, sessions }
  })
  await copyStore(folder)

  const answers = await whileServing(release, async (service) => ({
    // First, since the other questions add records.
    audit: await auditLog(service),
    keys: JSON.parse(await release.cli("keys", "list", "--json")),
    mailboxes: JSON.parse(await release.cli("mailboxes", "list", "--json")),
    tools: await toolsByKey(service, written.keys),
    mail: await mailByGroup(service),
    agents: await agents(service),
    ...(hasEmbeddedBroker && { embeddedBroker: await embeddedBroker(service) }),
  }))
  save(`${name}.json`, { ...written, answers })
}

// Fails if this release has its fixtures already: they stand for data that exists, so they never change.
mkdirSync(target)

await writeFixture("folder", undefined, (folder) =>
  cpSync(folder, join(target, "folder"), {
    recursive: true,
    filter: (file) => basename(file) !== "serve.lock",
  }),
)
const nats = await startNats()
try {
  await writeFixture("jetstream", nats.url, async () => save("streams.json", await dumpStreams(nats.url)))
} finally {
  await nats.stop()
}
console.log(`Wrote ${target}`)
