import { rmSync } from "node:fs"
import { Effect } from "effect"
import { expect, it, onTestFinished } from "vitest"
import { JetStream } from "../../src/store/jetstream/JetStream.ts"
import { Sqlite } from "../../src/store/sqlite/Sqlite.ts"
import { errorOf, startApp, tempFolder } from "../support/app.ts"
import { describeWithBroker, sharedBroker } from "../support/brokers.ts"
import { runCli, startService } from "../support/process.ts"
import { describeWithStoreSettings } from "../support/stores.ts"

const slow = { timeout: 60_000 }

const spoilJetStream = JetStream.use(({ manager, nameOf, subject }) =>
  Effect.promise(async () => {
    const mail = (id) =>
      manager.streams.getMessage(nameOf("mail"), { last_by_subj: subject(`mail.message.*.*.${id}`) })
    const [message, next] = [await mail(1), await mail(2)]
    await manager.jetstream().publish(message.subject, "{bad\nsecond")
    // Stream order is id order.
    await manager.jetstream().publish(next.subject, next.data)
    await manager.jetstream().publish(subject("mail.head.bad-box"), "{bad")
  }),
)

const spoilSqlite = Sqlite.use(({ database, write }) =>
  write(() =>
    database.exec(`UPDATE mail SET tags = '{bad' WHERE id = 1;
      UPDATE mail_documents SET value = '{bad' WHERE uid = (SELECT uid FROM mailboxes WHERE name = 'bad.box')`),
  ),
)

/** Leaves the mailbox bad.box unreadable, and the second of three messages in good.box. */
const spoil = async (settings) => {
  const app = await startApp({ settings })
  onTestFinished(app.stop)
  const send = (mail_address, payload) => app.callTool("send_message", { mail_address, payload })
  for (const name of ["bad.box", "good.box"]) await app.callTool("create_mailbox", { name })
  await send("bad.box", "lost")
  for (const payload of ["first", "second", "third"]) await send("good.box", payload)
  const { api_secret } = await app.createKey({ name: "bob", scopes: ["mailbox"] })
  await app.run(settings.store ? spoilJetStream : spoilSqlite)
  await app.stop()
  return { bob: { secret: api_secret }, owner: { secret: app.secret } }
}

describeWithStoreSettings("an unreadable mailbox or message", (emptyStore) => {
  it("affects only itself, is named by doctor, and can be deleted", slow, async () => {
    const { settings, env } = await emptyStore()
    const { bob, owner } = await spoil(settings)
    const app = await startService(settings.data_dir, { env })
    onTestFinished(() => app.stop())
    const send = (mail_address, as) => app.callTool("send_message", { mail_address, payload: "x" }, as)

    const typo = errorOf(await send("bad.bo", bob))
    expect(typo.code).toBe("not_found")
    expect(JSON.stringify(typo)).not.toMatch(/bad.box/)
    expect(errorOf(await send("bad.box", owner))).toMatchObject({ code: "backend_error", retryable: false })
    const fetched = await app.callTool("fetch_messages", { mail_address: "good.box" }, owner)
    expect(fetched.structuredContent.messages).toMatchObject([
      { payload: "first" },
      { payload: "second", tags: ["mqdesk:unreadable"] },
      { payload: "third" },
    ])

    const cli = (command) => runCli(command.split(" "), { env })
    const doctor = async () => (await cli("doctor --port 0 --mqtt-port 0")).stdout
    const listed = await cli("mailboxes list --json")
    expect(JSON.parse(listed.stdout)).toMatchObject([
      { name: "bad.box", owner: "(unreadable)", messages: null },
      { name: "good.box", messages: 3 },
    ])
    expect(listed.stderr).toMatch(/bad.box.* in mailboxes can't be read/)
    const fixes = (await doctor()).match(/mailboxes delete \S+ --(all|message \d+)/g)
    expect(fixes).toEqual(["mailboxes delete bad.box --all", "mailboxes delete good.box --message 1"])
    for (const fix of fixes) expect((await cli(fix)).code).toBe(0)
    expect(await doctor()).toMatch(/^ok +stored records/m)
    expect((await app.callTool("create_mailbox", { name: "bad.box" }, bob)).isError).toBeUndefined()
  })
})

describeWithBroker("nats", "JetStream", () => {
  it("lets a mailbox be deleted, with its mail, if a large document of it can't be read", slow, async () => {
    const store = { url: (await sharedBroker("jetStream")).url, namespace: `apart${process.pid}` }
    const env = { MQDESK_STORE__URL: store.url, MQDESK_STORE__NAMESPACE: store.namespace }
    const app = await startApp({ settings: { store } })
    onTestFinished(app.stop)
    await app.callTool("create_mailbox", { name: "big" })
    const delayed = { mail_address: "big", payload: "x", delay: 3600 }
    await Promise.all(Array.from({ length: 100 }, () => app.callTool("send_message", delayed)))
    const { manager, nameOf, subject } = await app.run(JetStream)
    const last = (kind) =>
      manager.streams.getMessage(nameOf("mail"), { last_by_subj: subject(`mail.${kind}.>`) })
    await manager.jetstream().publish((await last("document")).subject, "{bad")
    const { stdout } = await runCli(["doctor", "--port", "0"], { env })
    expect(stdout).toContain("the mailbox big can't be read")
    expect((await runCli(["mailboxes", "delete", "big", "--all"], { env })).code).toBe(0)
    expect([await last("document"), await last("message")]).toEqual([null, null])
  })

  it("gets the other mailboxes from migrate, which names the unreadable one", slow, async () => {
    const data_dir = tempFolder()
    onTestFinished(() => rmSync(data_dir, { recursive: true }))
    await spoil({ data_dir })
    const { url } = await sharedBroker("jetStream")
    const env = {
      MQDESK_DATA_DIR: data_dir,
      MQDESK_STORE__URL: url,
      MQDESK_STORE__NAMESPACE: `spoilt${process.pid}`,
    }
    expect((await runCli(["migrate"], { env })).stderr).toContain("the mailbox bad.box can't be read")
    const { stdout } = await runCli(["mailboxes", "list", "--json"], { env })
    expect(JSON.parse(stdout)).toMatchObject([{ name: "good.box", messages: 3 }])
  })
})
