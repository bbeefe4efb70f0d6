import { expect, it, onTestFinished } from "vitest"
import { Sqlite } from "../../src/store/sqlite/Sqlite.ts"
import { errorOf, startApp } from "../support/app.ts"

it("a call whose audit record is lost is retryable only if repeating it is safe", async () => {
  const app = await startApp()
  onTestFinished(app.stop)
  const { database } = await app.run(Sqlite)
  const call = (name, args) => app.callTool(name, { mail_address: "box", ...args })
  const once = { payload: "once", idempotency_key: "k" }
  await app.callTool("create_mailbox", { name: "box" })

  database.exec("CREATE TRIGGER refuse BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'refused'); END")
  const results = [
    await call("send_message", { payload: "plain" }),
    await call("send_message", once),
    await call("fetch_messages"),
  ]
  expect(results.map(errorOf)).toMatchObject(
    [false, true, true].map((retryable) => ({ retryable, message: expect.stringContaining("audit") })),
  )

  database.exec("DROP TRIGGER refuse")
  expect((await call("send_message", once)).structuredContent.duplicate).toBe(true)
  const { messages } = (await call("fetch_messages")).structuredContent
  expect(messages.map(({ payload }) => payload)).toEqual(["plain", "once"])
})
