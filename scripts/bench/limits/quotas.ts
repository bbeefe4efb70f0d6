// Senders that never stop. The limits are set low, so that a row takes seconds and little disk.
import { execFile } from "node:child_process"
import { promisify } from "node:util"
import type { LimitRow, Scene } from "../LimitRow.ts"
import { connectMcp, type McpConnection } from "../mcp.ts"
import { mqdeskMain } from "../servers.ts"
import { callOnce, wholeResult } from "../single.ts"

const mebibyte = 1024 * 1024
const payload = "x".repeat(mebibyte)
const box = { mail_address: "box" }

async function connectOtherKey({ server }: Scene) {
  const create = ["keys", "create", "flood", "--scopes", "mailbox", "--json", "--data-dir", server.dataDir]
  const { stdout } = await promisify(execFile)(process.execPath, [mqdeskMain, ...create])
  return connectMcp({ ...server, secret: JSON.parse(stdout).api_secret }, "2025-11-25")
}

/** Sends until it has been refused this many times with `refusal`. Any other error fails the row. */
async function flood(
  sender: McpConnection,
  message: object,
  refusal: string,
  times: number,
  signal: AbortSignal,
) {
  const send = sender.callTool("send_message", { ...box, payload, ...message })
  let [stored, refused] = [0, 0]
  const isSuccess = (body: Buffer, id: number) => {
    if (body.includes(refusal)) return ++refused > 0
    return send.isSuccess(body, id) && ++stored < 100
  }
  for (let sent = 0; sent - stored < times; sent++) await wholeResult({ ...send, isSuccess }, signal)
  return stored
}

const floodThenDiscard = (label: string, setting: string, message: object, refusal: string): LimitRow => ({
  label,
  env: { [setting]: String(64 * mebibyte) },
  prepare: async (scene) => {
    const { mcp, scale, signal } = scene
    await callOnce(mcp.callTool("create_mailbox", { name: box.mail_address }), signal)
    const sender = await connectOtherKey(scene)
    return async () => {
      const stored = await flood(sender, message, refusal, 10 * scale, signal)
      await callOnce(mcp.callTool("send_message", { ...box, payload: "there is still room" }), signal)
      const discard = mcp.callTool("discard_messages", { ...box, sender: "flood" })
      const { discarded } = await callOnce<{ discarded: number }>(discard, signal)
      if (discarded !== stored) throw new Error(`Discarded ${discarded} of ${stored} messages`)
    }
  },
})

export default [
  floodThenDiscard(
    "another key floods an inbox with delayed mail",
    "MQDESK_MAILBOX__MAX_BYTES",
    { delay: 3e8 },
    "half",
  ),
  floodThenDiscard("one key sends until its quota is full", "MQDESK_MAILBOX__MAX_BYTES_PER_KEY", {}, "quota"),
] satisfies ReadonlyArray<LimitRow>
