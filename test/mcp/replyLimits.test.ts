// A batch's reply is capped as one result, and replies that nobody reads have a budget.
import { once } from "node:events"
import { request } from "node:http"
import { Effect, Layer, Schema } from "effect"
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest"
import { Catalog, text, Tool, Toolset } from "../../src/index.ts"
import { RestApi } from "../../src/toolkit/rest/RestApi.ts"
import * as Route from "../../src/toolkit/rest/Route.ts"
import { errorOf, startApp } from "../support/app.ts"

const mebibyte = 1024 * 1024
const payload = "x".repeat(mebibyte)
let app

const large = Tool.unstructured({
  name: "large",
  description: "Gives 15 MB, which is more than a socket's buffers take.",
  scope: "monitoring",
  access: "read",
  input: Schema.Struct({}),
  handler: () => Effect.succeed([text("x".repeat(15_000_000))]),
})
const largeRoute = Route.make({
  method: "GET",
  path: "/large",
  description: "The same, as a route.",
  scope: "monitoring",
  toolset: { name: "large_route", description: "large" },
  success: Schema.String,
  handler: () => Effect.succeed("x".repeat(15_000_000)),
})
const largeResults = Layer.merge(
  Catalog.add(Toolset.make({ name: "large", description: "large", tools: [large] })),
  RestApi.add([largeRoute]),
)

beforeAll(async () => {
  const limits = {
    result_bytes: 20 * mebibyte,
    unread_bytes_per_key: 21 * mebibyte,
    unread_bytes: 35 * mebibyte,
  }
  app = await startApp({ settings: { limits }, layer: largeResults })
})
afterAll(() => app.stop())

const toolCall = (id, name, args, _meta) => ({
  jsonrpc: "2.0",
  id,
  method: "tools/call",
  params: { name, arguments: args, _meta },
})

const mailboxWithMail = async (name) => {
  const { mail_address } = (await app.callTool("create_mailbox", { name })).structuredContent
  await app.callTool("send_message", { mail_address, payload })
  return mail_address
}

describe("a batch", () => {
  it("runs a send that comes after many fetches which wait for it", async () => {
    const { mail_address } = (await app.callTool("create_mailbox", { name: "awaited" })).structuredContent
    const fetches = Array.from({ length: 40 }, (_, id) =>
      toolCall(id, "fetch_messages", { mail_address, group_name: `g${id}`, wait_seconds: 20 }),
    )
    const send = toolCall("send", "send_message", { mail_address, payload: "here" })
    const replies = await (await app.post([...fetches, send])).json()
    expect(replies.filter(({ result }) => result.structuredContent.messages?.length === 1)).toHaveLength(40)
  })

  it("stops running calls once it is full", async () => {
    const replies = await (await app.post([1, 2, 3, 4, 5].map((id) => toolCall(id, "large", {})))).json()
    expect(replies[0].result.isError).toBeUndefined()
    expect(replies.at(-1).error.message).toContain("did not run")
  })

  it("fits one result, and gives back the mail whose reply it drops", async () => {
    const mail_address = await mailboxWithMail("batched")
    const fetchOf = (group) => ({
      mail_address,
      group_name: `g${group}`,
      wait_seconds: 0,
    })
    const batch = Array.from({ length: 30 }, (_, id) => toolCall(id, "fetch_messages", fetchOf(id)))
    const body = await (await app.post(batch)).text()
    expect(body.length).toBeLessThanOrEqual(20 * mebibyte)
    const replies = JSON.parse(body)
    expect(replies.map(({ id }) => id)).toEqual(batch.map(({ id }) => id))
    expect(replies.some(({ error }) => error?.data.code === "output_too_large")).toBe(true)
    expect(replies.filter(({ result }) => result?.structuredContent)).toHaveLength(9)
    for (const { id, result } of replies) {
      const again = await app.callTool("fetch_messages", fetchOf(id))
      expect(again.structuredContent.messages).toHaveLength(result?.structuredContent ? 0 : 1)
    }
  })
})

/** Sends a call, and reads no more of the reply than its start. */
const leaveUnread = async (secret, message) => {
  const headers = { authorization: `Bearer ${secret}`, "content-type": "application/json" }
  const sent = request(app.url, { method: "POST", headers, agent: false }).end(JSON.stringify(message))
  const [response] = await once(sent, "response")
  // An event stream starts before its reply is built.
  await new Promise((resolve) =>
    response.on("data", (chunk) => chunk.length > 1000 && resolve(response.pause())),
  )
  response.on("error", () => {})
  return () => sent.destroy()
}

describe("unread replies", () => {
  it("count on /api/v5 until they are read", async () => {
    const get = () =>
      fetch(new URL("/api/v5/large", app.url), { headers: { authorization: `Bearer ${app.secret}` } })
    const unread = await get()
    expect((await get()).status).toBe(429)
    expect(await unread.text()).toHaveLength(15_000_000)
    expect(await (await get()).text()).toHaveLength(15_000_000)
  })

  it.each([
    ["json", undefined],
    ["events", { progressToken: 1 }],
  ])("as %s fill their key's budget, then the total, until they are closed", async (kind, meta) => {
    const [first, second, third] = await Promise.all(
      ["a", "b", "c"].map(async (name) => {
        const { api_secret: secret } = await app.createKey({ name: `${kind}-${name}`, role: "administrator" })
        return {
          hold: () => leaveUnread(secret, toolCall(1, "large", {}, meta)),
          query: () => app.callTool("large", {}, { secret }),
          status: () => app.callTool("broker_status", {}, { secret }),
        }
      }),
    )
    const closeFirst = await first.hold()
    expect(errorOf(await first.query()).code).toBe("rate_limited")
    expect((await first.status()).isError).toBeUndefined()
    expect((await second.query()).isError).toBeUndefined()
    const closeSecond = await second.hold()
    expect(errorOf(await third.query()).code).toBe("rate_limited")
    closeFirst()
    closeSecond()
    await vi.waitFor(async () => expect((await first.query()).isError).toBeUndefined(), 5000)
  })
})
