import { rmSync } from "node:fs"
import { join } from "node:path"
import { jetstreamManager } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest"
import { tempFolder } from "../support/app.ts"
import { describeWithBroker, startNats } from "../support/brokers.ts"
import { runCli, startService } from "../support/process.ts"

const newFolder = () => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}
const serve = async (folder, options) => {
  const service = await startService(folder, options)
  onTestFinished(() => service.stop())
  return service
}
const call = async (service, name, args) => {
  const result = await service.callTool(name, args)
  if (result.isError) throw new Error(JSON.stringify(result))
  return result.structuredContent
}
const rowsOf = ({ stdout, stderr, code }) => {
  expect(code, stderr).toBe(0)
  return JSON.parse(stdout)
}
const copiedBy = (run) => Object.fromEntries(rowsOf(run).map(({ what, copied }) => [what, copied]))

describeWithBroker("nats", "mqdesk migrate", () => {
  let nats
  beforeAll(async () => void (nats = await startNats()))
  afterAll(() => nats.stop())

  const storeNamed = (namespace) => {
    const options = { env: { MQDESK_STORE__NAMESPACE: namespace } }
    const cli = (...args) => runCli([...args, "--store", nats.url], options)
    return {
      cli,
      migrate: (folder) => cli("migrate", "--json", "--data-dir", folder),
      serve: (secret) => serve(newFolder(), { ...options, secret, args: ["--store", nats.url] }),
    }
  }

  it("carries everything over, and a second run undoes nothing", { timeout: 90_000 }, async () => {
    const [folder, store] = [newFolder(), storeNamed("whole")]
    const old = await serve(folder)
    const jobs = { mail_address: "jobs" }
    const send = (service, more) => call(service, "send_message", { ...jobs, payload: "work", ...more })
    for (const name of ["jobs", "doomed"]) await call(old, "create_mailbox", { name })
    const first = await send(old, { idempotency_key: "once" })
    for (const more of [{ tags: ["a"] }, { message_key: "k" }, { delay: 3600 }, { ttl: 3600 }])
      await send(old, more)
    await call(old, "fetch_messages", { ...jobs, max_messages: 2, lease_seconds: 600 })
    await call(old, "ack_message", { ...jobs, msg_id: first.msg_id })
    await call(old, "register_agent", { name: "scout", payload: "finds things" })
    const before = await call(old, "query_mailbox", jobs)
    const [live, ended] = [await old.openSession(), await old.openSession()]
    await old.endSession(ended)
    await runCli(["keys", "create", "worker", "--data-dir", folder])

    expect(await store.migrate(folder)).toMatchObject({ code: 1, stderr: expect.stringContaining("in use") })
    await old.stop()
    const copied = copiedBy(await store.migrate(folder))
    expect(copied).toMatchObject({ keys: 2, agents: 1, ended_sessions: 1, messages: 5 })
    expect(copied["audit records"]).toBeGreaterThan(5)

    const replica = await store.serve(old.secret)
    expect(await call(replica, "query_mailbox", jobs)).toEqual(before)
    expect(await send(replica, { idempotency_key: "once" })).toMatchObject({ ...first, duplicate: true })
    const { messages } = await call(replica, "fetch_messages", jobs)
    expect(messages.map((message) => message.msg_id - first.msg_id)).toEqual([2, 4])
    expect((await send(replica)).msg_id).toBe(first.msg_id + 5)
    const ping = (id) =>
      replica.post({ jsonrpc: "2.0", id: 1, method: "ping" }, { headers: { "mcp-session-id": id } })
    expect([(await ping(live)).status, (await ping(ended)).status]).toEqual([200, 404])

    const removals = await Promise.all([
      store.cli("keys", "revoke", "worker"),
      store.cli("mailboxes", "delete", "doomed", "--all"),
    ])
    expect(removals).toMatchObject([
      { code: 0, stderr: "" },
      { code: 0, stderr: "" },
    ])
    expect(new Set(Object.values(copiedBy(await store.migrate(folder))))).toEqual(new Set([0]))
    expect(rowsOf(await store.cli("keys", "list", "--json")).map((key) => key.name)).toEqual(["admin"])
    expect((await replica.callTool("query_mailbox", { mail_address: "doomed" })).isError).toBe(true)
    expect((await call(replica, "query_mailbox", jobs)).stored).toBe(6)
  })

  it(
    "hides a half-copied mailbox, resumes it, and keeps one made meanwhile",
    { timeout: 90_000 },
    async () => {
      const [folder, store] = [newFolder(), storeNamed("resumed")]
      const old = await serve(folder)
      for (const mail_address of ["big", "taken"]) {
        await call(old, "create_mailbox", { name: mail_address })
        for (let round = 0; round < 10; round++) {
          const priorities = Array.from({ length: 50 }, (_, n) => (n % 7 ? "normal" : "urgent"))
          const send = (priority, n) =>
            call(old, "send_message", {
              mail_address,
              priority,
              payload: "x",
              idempotency_key: `${round}.${n}`,
            })
          await Promise.all(priorities.map(send))
        }
      }
      const everything = { mail_address: "big", limit: 1000, max_bytes: 1_000_000 }
      const before = await call(old, "query_mailbox", everything)
      expect(before.messages).toHaveLength(500)
      await old.stop()

      // A stream that fills up interrupts the copy before either mailbox is whole.
      const connection = await connect({ servers: nats.url })
      onTestFinished(() => connection.close())
      const { streams } = await jetstreamManager(connection)
      const name = "MQDESK_resumed_mail"
      await streams.add({ name, subjects: ["$MQDESK.resumed.mail.>"], max_msgs: 900, discard: "new" })
      expect((await store.migrate(folder)).code).toBe(1)
      expect((await streams.info(name)).state.messages).toBeGreaterThan(400)
      await streams.update(name, { max_msgs: -1 })

      const replica = await store.serve(old.secret)
      expect(rowsOf(await store.cli("mailboxes", "list", "--json"))).toEqual([])
      await call(replica, "create_mailbox", { name: "taken" })
      const resumed = await store.migrate(folder)
      expect(copiedBy(resumed)).toMatchObject({ mailboxes: 1, messages: 500 })
      expect(resumed.stderr).toContain("another mailbox named taken")
      expect(await call(replica, "query_mailbox", everything)).toEqual(before)
      expect((await call(replica, "query_mailbox", { mail_address: "taken" })).stored).toBe(0)
    },
  )

  it("refuses a folder without data, and a run without a store", async () => {
    const folder = join(newFolder(), "typo")
    const runs = await Promise.all([
      storeNamed("none").migrate(folder),
      runCli(["migrate", "--data-dir", folder]),
    ])
    expect(runs).toMatchObject([
      { code: 1, stderr: expect.stringContaining("holds no mqdesk data") },
      { code: 1, stderr: expect.stringContaining("--store") },
    ])
  })
})
