import fc from "fast-check"
import { expect, it } from "vitest"
import { folderForTest, integrityOf, mail_address, storedMail } from "../mailbox/durabilitySupport.ts"
import { startService } from "../support/process.ts"

const auditedSends = async (service) => {
  const query = { operation_id: "send_message", limit: 10_000 }
  const result = await service.callTool("get_api_v5_audit", { query }, { query: "?toolsets=audit" })
  return JSON.parse(result.content[0].text).data.length
}

it("20 SIGKILLs under load lose no confirmed send or record, and undo no confirmed ack", async () => {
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
  const sendRecords = await auditedSends(service)
  await service.stop()
  expect(sendRecords).toBeGreaterThanOrEqual(stored.size)
  expect(acked.size).toBeGreaterThan(100)
  expect([...sent].filter(([payload, id]) => stored.get(id)?.payload !== payload)).toEqual([])
  expect([...acked].filter((id) => stored.get(id)?.status !== "acked")).toEqual([])
  expect([redelivered, integrityOf(folder)]).toEqual([[], "ok"])
}, 240_000)
