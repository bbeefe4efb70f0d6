import { execFileSync } from "node:child_process"
import { rmSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import fc from "fast-check"
import { expect, it, onTestFinished } from "vitest"
import { errorOf, tempFolder } from "../support/app.ts"
import { startService } from "../support/process.ts"

const mail_address = "jobs"

const folderForTest = () => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

const storedMail = async (service) => {
  const all = []
  for (let from_id = 0; from_id !== null;) {
    const page = (
      await service.callTool("query_mailbox", { mail_address, from_id, limit: 1000, max_bytes: 1_000_000 })
    ).structuredContent
    all.push(...page.messages)
    from_id = page.next_id
  }
  return all
}

const integrityOf = (folder) => {
  using database = new DatabaseSync(join(folder, "mqdesk.db"))
  return database.prepare("PRAGMA integrity_check").get().integrity_check
}

it("20 SIGKILLs under load lose no confirmed send and undo no confirmed ack", async () => {
  const folder = folderForTest()
  const sent = new Map()
  const acked = new Set()
  const redelivered = []
  let serial = 0

  for (const sendsBeforeKill of fc.sample(fc.integer({ min: 20, max: 150 }), { seed: 9, numRuns: 20 })) {
    const service = await startService(folder)
    const call = async (name, args) =>
      (await service.callTool(name, { mail_address, ...args })).structuredContent
    await service.callTool("create_mailbox", { name: mail_address })
    const enough = sent.size + sendsBeforeKill
    const produce = async () => {
      const payload = `message ${serial++}`
      sent.set(payload, (await call("send_message", { payload })).msg_id)
      if (sent.size >= enough) service.child.kill("SIGKILL")
    }
    const consume = async () => {
      const msg_ids = (
        await call("fetch_messages", { max_messages: 5, wait_seconds: 1, lease_seconds: 5 })
      ).messages.map((message) => message.msg_id)
      redelivered.push(...msg_ids.filter((id) => acked.has(id)))
      if (msg_ids.length > 0 && (await call("ack_message", { msg_ids })).acked)
        for (const id of msg_ids) acked.add(id)
    }
    const untilKilled = async (step) => {
      while (!service.child.killed)
        await step().catch((error) => expect(service.child.killed, String(error)).toBe(true))
    }
    await Promise.all([...Array(8).fill(produce), consume, consume].map(untilKilled))
    await service.stop("SIGKILL")
  }

  const service = await startService(folder)
  const stored = new Map((await storedMail(service)).map((message) => [message.msg_id, message]))
  await service.stop()
  expect(acked.size).toBeGreaterThan(100)
  expect([...sent].filter(([payload, id]) => stored.get(id)?.payload !== payload)).toEqual([])
  expect([...acked].filter((id) => stored.get(id)?.status !== "acked")).toEqual([])
  expect([redelivered, integrityOf(folder)]).toEqual([[], "ok"])
}, 240_000)

// A file size limit makes the kernel refuse writes as a full disk does, and needs no root.
it.runIf(process.platform === "linux")(
  "a full disk gives an error and no damage, and space brings it back",
  async () => {
    const folder = folderForTest()
    const service = await startService(folder)
    const limitFiles = (bytes) => execFileSync("prlimit", [`--pid=${service.child.pid}`, `--fsize=${bytes}:`])
    const send = () => service.callTool("send_message", { mail_address, payload: "x".repeat(50_000) })
    await service.callTool("create_mailbox", { name: mail_address })
    limitFiles(1_000_000)

    const results = []
    for (let round = 0; round < 10; round++) results.push(...(await Promise.all([send(), send(), send()])))
    const confirmed = results.flatMap((result) => result.structuredContent?.msg_id ?? [])
    expect(confirmed.length).toBeGreaterThan(0)
    expect(errorOf(results.at(-1))).toMatchObject({
      code: "backend_error",
      message: expect.stringContaining("store failed"),
    })
    expect((await storedMail(service)).map((message) => message.msg_id)).toEqual(
      expect.arrayContaining(confirmed),
    )

    limitFiles("unlimited")
    const { msg_id } = (await send()).structuredContent
    expect((await storedMail(service)).map((message) => message.msg_id)).toEqual(
      Array.from({ length: msg_id + 1 }, (_, id) => id),
    )
    await service.stop()
    expect(integrityOf(folder)).toBe("ok")
  },
)
