import { errorOf } from "../support/app.ts"
import { ok } from "./replicaSupport.ts"

export const mail_address = "jobs"
export const readiness = async (replica) => (await fetch(new URL("/readyz", replica.url))).status

/** Gives the tool's answer or its error. A replica that can't check the key refuses with HTTP 503 instead. */
export const attempt = async (replica, name, args) => {
  const params = { name, arguments: { mail_address, ...args } }
  const response = await replica.post({ jsonrpc: "2.0", id: 1, method: "tools/call", params })
  const body = await response.json()
  if (body.result === undefined)
    return { error: { ...body, retryable: response.status === 503 && response.headers.has("retry-after") } }
  return body.result.isError ? { error: errorOf(body.result) } : { answer: body.result.structuredContent }
}

export const storedMail = async (replica) => {
  const all = []
  for (let from_id = 0; from_id !== null;) {
    const page = await ok(replica, "query_mailbox", {
      mail_address,
      from_id,
      limit: 1000,
      max_bytes: 1_000_000,
    })
    all.push(...page.messages)
    from_id = page.next_id
  }
  return all
}
