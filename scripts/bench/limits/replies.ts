// Small requests that ask for large replies.
import { once } from "node:events"
import { type IncomingMessage, request } from "node:http"
import { loopback } from "../../support/ports.ts"
import type { LimitRow, Scene } from "../LimitRow.ts"
import { callOnce } from "../single.ts"

const maxResultBytes = 8 * 1024 * 1024

/** Stores one message of 1 MiB, and gives the function that posts a batch of 100 queries for it. */
async function batchOfQueries({ mcp, signal }: Scene) {
  const mail_address = "large"
  await callOnce(mcp.callTool("create_mailbox", { name: mail_address }))
  await callOnce(mcp.callTool("send_message", { mail_address, payload: "x".repeat(1024 * 1024) }))
  const { port, path, headers, body } = mcp.callTool("query_mailbox", { mail_address })
  const batch = `[${Array.from({ length: 100 }, (_, id) => body(id)).join()}]`
  return async () => {
    const sent = request({ host: loopback, port, path, headers, method: "POST", agent: false, signal })
    const [response] = await once(sent.end(batch), "response")
    sent.on("error", () => {})
    return (response as IncomingMessage).on("error", () => {})
  }
}

export default [
  {
    label: "A batch of 100 queries for 1 MiB",
    prepare: async (scene) => {
      const post = await batchOfQueries(scene)
      return async () => {
        for (let round = 0; round < scene.scale; round++) {
          let bytes = 0
          for await (const chunk of await post()) bytes += chunk.length
          if (bytes < 1024 * 1024 || bytes > maxResultBytes) throw new Error(`The reply is ${bytes} bytes`)
        }
      }
    },
  },
  {
    label: "20 such batches, left unread",
    prepare: async (scene) => {
      const post = await batchOfQueries(scene)
      return async () => {
        for (let round = 0; round < 20 * scene.scale; round++) await post()
      }
    },
  },
] satisfies ReadonlyArray<LimitRow>
