import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { toAnswer, toError } from "../../src/plugins/mqtt/emqx/answer.ts"

const padding = "line\n".repeat(60_000)
const replyOf = (status, text) => ({ status, contentType: "", bytes: Buffer.from(text) })

it.effect.each([
  ["json", JSON.stringify({ padding, password: "hunter2" })],
  ["text", `${padding}password = hunter2`],
])("redacts a broker's large answer in %s", ([type, body]) =>
  Effect.map(toAnswer(replyOf(200, body)), (answer) => {
    expect(answer.type).toBe(type)
    expect(answer.text.length).toBeGreaterThan(padding.length)
    expect(answer.text.includes("hunter2")).toBe(false)
  }),
)

it("gives only the size of a broker's large error", () => {
  const { message } = toError(replyOf(500, padding), { withoutCredentials: (text) => text })
  expect(message).toBe("the broker answered 500: an error of 300000 bytes")
})
