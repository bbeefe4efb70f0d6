// The mailbox tools as agents and operators meet them. The rules themselves are in the behaviour suite.
import { afterAll, beforeAll, expect, it } from "vitest"
import { Actors } from "../../src/plugins/mailbox/Actors.ts"
import { errorOf, startApp } from "../support/app.ts"
import { runCli } from "../support/process.ts"

let app
let alice
let bob
beforeAll(async () => {
  app = await startApp()
  const member = async (name) => ({ secret: (await app.createKey({ name, scopes: ["mailbox"] })).api_secret })
  ;[alice, bob] = [await member("alice"), await member("bob")]
})
afterAll(() => app.stop())

const ok = async (name, args, options) => {
  const result = await app.callTool(name, args, options)
  expect(result.isError, result.content[0].text).toBeUndefined()
  return result.structuredContent
}
const refused = async (name, args, options) => errorOf(await app.callTool(name, args, options))
const parkedCount = () => app.run(Actors.useSync((actors) => actors.stats().parked))

it.each(["connect", "connectModern"])(
  "a client from %s creates, sends, waits, fetches and acks",
  async (connect) => {
    const [owner, sender] = [await app[connect](alice), await app[connect]({ ...bob, query: "?agent=scout" })]
    await owner.listTools()
    const call = async (client, name, args) =>
      (await client.callTool({ name, arguments: args })).structuredContent
    const { mail_address } = await call(owner, "create_mailbox", {})
    const waiting = call(owner, "fetch_messages", { mail_address, wait_seconds: 30 })
    await expect.poll(parkedCount).toBe(1)
    await call(sender, "send_message", { mail_address, payload: "héllo", priority: "urgent", tags: ["a"] })
    expect(await waiting).toMatchObject({
      messages: [
        {
          msg_id: 0,
          payload: "héllo",
          payload_encoding: "plain",
          priority: "urgent",
          sender: "bob",
          sender_agent: "scout",
          delivery_count: 1,
        },
      ],
      group_name: "alice",
      in_flight: 1,
    })
    expect(await call(owner, "ack_message", { mail_address, msg_id: "0" })).toMatchObject({
      acked: true,
      in_flight: 0,
      waiting: 0,
    })
  },
)

it("carries any 1 MiB, as text or base64, and refuses more", async () => {
  const { mail_address } = await ok("create_mailbox", {}, alice)
  const size = 1024 * 1024
  for (const bytes of [
    Buffer.alloc(size, 0xfe),
    Buffer.alloc(size, 0),
    Buffer.alloc(size, '"'),
    Buffer.from("\uFEFFa"),
  ]) {
    await ok(
      "send_message",
      { mail_address, payload: bytes.toString("base64"), payload_encoding: "base64" },
      bob,
    )
    const [{ payload, payload_encoding }] = (await ok("fetch_messages", { mail_address }, alice)).messages
    expect(Buffer.from(payload, payload_encoding === "plain" ? "utf8" : "base64").equals(bytes)).toBe(true)
  }
  expect((await refused("send_message", { mail_address, payload: "a".repeat(size + 1) })).message).toContain(
    "limit is 1048576",
  )
  expect(
    (await refused("send_message", { mail_address, payload: "a?", payload_encoding: "base64" })).code,
  ).toBe("invalid_arguments")
})

it("keeps a default fetch or query under 50 KB, and says how much is left", async () => {
  const { mail_address } = await ok("create_mailbox", {}, alice)
  await Promise.all(
    Array.from({ length: 150 }, () =>
      ok("send_message", { mail_address, payload: "word ".repeat(200) }, bob),
    ),
  )
  for (const name of ["query_mailbox", "fetch_messages"]) {
    const result = await app.callTool(name, { mail_address }, alice)
    expect(JSON.stringify(result).length).toBeLessThan(50_000)
    expect(result.structuredContent.waiting).toBeGreaterThan(100)
  }
})

it("lets no label into another key's mail, and an administrator into any", async () => {
  await ok("create_mailbox", { name: "alice.inbox" }, alice)
  await ok("send_message", { mail_address: "alice.inbox", payload: "private" }, bob)
  const posing = { ...bob, query: "?agent=alice" }
  for (const [name, args] of [["fetch_messages"], ["query_mailbox"], ["ack_message", { msg_id: 0 }]]) {
    expect((await refused(name, args, posing)).code).toBe("permission_denied")
  }
  expect((await refused("create_mailbox", { name: "alice.inbox" }, posing)).code).toBe("conflict")
  expect((await ok("query_mailbox", { mail_address: "alice.inbox" })).stored).toBe(1)
  expect((await ok("fetch_messages", {}, alice)).messages).toMatchObject([{ payload: "private" }])
})

it("names the next step for a missing mailbox, a bad name, a bad position and a bad URL", async () => {
  await ok("create_mailbox", { name: "team.tasks", shared: true }, alice)
  expect(await refused("send_message", { mail_address: "team.task", payload: "x" }, bob)).toMatchObject({
    code: "not_found",
    message: expect.stringContaining("did you mean team.tasks"),
    suggestions: [expect.stringContaining("create_mailbox")],
  })
  expect((await refused("create_mailbox", { name: "My-Inbox" })).message).toContain('"my.inbox"')
  expect(
    (await refused("fetch_messages", { mail_address: "team.tasks", reset_to: "earlest" })).message,
  ).toContain("expected earliest")
  expect((await refused("create_mailbox", {}, { query: "?auto=inbx" })).message).toContain("auto takes")
  expect(
    await ok("send_message", { mail_address: "carol", payload: "x" }, { ...bob, query: "?auto=create" }),
  ).toMatchObject({ mailbox_created: true })
})

it("a fetch whose reply is never written holds no lease", async () => {
  const { mail_address } = await ok("create_mailbox", {})
  await ok("send_message", { mail_address, payload: "x" })
  const fetching = (id, args) => ({
    jsonrpc: "2.0",
    id,
    method: "tools/call",
    params: { name: "fetch_messages", arguments: { mail_address, ...args } },
  })
  const abort = new AbortController()
  // The second waits, which holds back the reply to the first.
  const batch = app.post([fetching(1, { auto_ack: true }), fetching(2, { wait_seconds: 50 })], {
    signal: abort.signal,
  })
  await expect.poll(parkedCount).toBe(1)
  await expect.poll(async () => (await app.auditRecords()).at(-1).operation).toBe("fetch_messages")
  abort.abort()
  await expect(batch).rejects.toThrow(/abort/i)
  await expect.poll(async () => (await ok("query_mailbox", { mail_address })).waiting).toBe(1)
  expect(await parkedCount()).toBe(0)
  expect((await ok("fetch_messages", { mail_address })).messages).toMatchObject([{ delivery_count: 1 }])
})

it("says so when a mailbox asked for as shared stays private", async () => {
  const name = "stays.private"
  expect(await ok("create_mailbox", { name }, alice)).not.toHaveProperty("hint")
  expect(await ok("create_mailbox", { name, shared: true }, alice)).toMatchObject({
    shared: false,
    hint: expect.stringContaining("stays private"),
  })
})

it("the hint on mail set aside retries that task and no finished one", async () => {
  const mail_address = "retries"
  const queue = { mail_address, group_name: "workers" }
  await ok("create_mailbox", { name: mail_address })
  for (const payload of ["hard", "easy"]) await ok("send_message", { mail_address, payload })
  for (let delivery = 0; delivery < 10; delivery++) {
    await ok("fetch_messages", queue)
    if (delivery === 0) await ok("ack_message", { ...queue, msg_id: 1 })
    await ok("ack_message", { ...queue, msg_id: 0, renew_seconds: 0 })
  }
  expect((await ok("fetch_messages", queue)).hint).toContain("send it again and ack the old one")
  const [{ payload, msg_id }] = (await ok("query_mailbox", { ...queue, status: "set_aside" })).messages
  await ok("send_message", { mail_address, payload })
  await ok("ack_message", { ...queue, msg_id })
  expect(await ok("fetch_messages", queue)).toMatchObject({ messages: [{ payload: "hard" }], set_aside: 0 })
})

it("an operator lists and deletes while the service runs", async () => {
  const cli = (...args) => runCli(["mailboxes", ...args, "--data-dir", app.folder])
  const mail_address = "cleanup"
  await ok("create_mailbox", { name: mail_address }, alice)
  for (const payload of ["a", "b", "c"]) await ok("send_message", { mail_address, payload })
  await ok("fetch_messages", { mail_address, max_messages: 1 }, alice)
  const [all, groups] = await Promise.all([cli("list", "--json"), cli("list", mail_address)])
  expect(JSON.parse(all.stdout)).toContainEqual({
    name: mail_address,
    owner: "alice",
    shared: false,
    messages: 3,
    bytes: 3,
    groups: 1,
  })
  expect(groups.stdout).toMatch(/alice +2 +1 +0/)

  await Promise.all([
    cli("delete", mail_address, "--message", "1"),
    cli("delete", mail_address, "--group", "alice"),
  ])
  expect(
    (await ok("fetch_messages", { mail_address }, alice)).messages.map((message) => message.payload),
  ).toEqual(["a", "c"])
  const [noGroup, noMessage] = await Promise.all([
    cli("delete", mail_address, "--group", "old"),
    cli("delete", mail_address, "--message", "42"),
  ])
  expect(noGroup.stderr).toContain("`mqdesk mailboxes list cleanup` shows its groups")
  expect(noMessage.stderr).toContain("query_mailbox")
  expect((await cli("delete", mail_address)).code).toBe(1)
  await cli("delete", mail_address, "--all")
  expect((await refused("send_message", { mail_address, payload: "x" })).code).toBe("not_found")
})
