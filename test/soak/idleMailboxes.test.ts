import { Effect } from "effect"
import { expect, it, onTestFinished } from "vitest"
import { KeyDirectory } from "../../src/access/KeyDirectory.ts"
import { Actors } from "../../src/plugins/mailbox/Actors.ts"
import { Mailboxes } from "../../src/plugins/mailbox/Mailboxes.ts"
import { startApp } from "../support/app.ts"

it("100,000 idle mailboxes hold no fibers", async () => {
  const app = await startApp()
  onTestFinished(app.stop)
  const alice = { secret: (await app.createKey({ name: "alice", scopes: ["mailbox"] })).api_secret }
  const active = () => app.run(Actors.useSync((actors) => actors.stats().active))
  await expect.poll(active, { timeout: 10_000 }).toBe(0)
  const before = app.fiberCount()
  const keys = await app.run(KeyDirectory.use((directory) => directory.latest))
  const { owner } = keys.find(({ caller }) => caller.name === "alice").caller
  const requester = { owner, mayUse: () => true, agent: "alice", administrator: false }
  const names = Array.from({ length: 100_000 }, (_, n) => `idle.${n}`)
  await app.run(
    Mailboxes.use((mailboxes) =>
      Effect.forEach(names, (name) => mailboxes.create({ name, shared: false }, requester), {
        concurrency: 2000,
        discard: true,
      }),
    ),
  )
  await expect.poll(app.fiberCount, { timeout: 20_000, interval: 500 }).toBeLessThanOrEqual(before)
  expect(await active()).toBe(0)
  const again = await app.callTool("create_mailbox", { name: "idle.99999" }, alice)
  expect(again.structuredContent.created).toBe(false)
}, 180_000)
