import { expect, it } from "vitest"
import { namespace } from "../../src/plugins/rocketmq/namespace.ts"

it.each([
  ["orders*", "orders-eu", true],
  ["orders*", "Orders", false],
  ["*orders*", "%DLQ%orders", false],
  ["%DLQ%orders*", "%DLQ%orders", true],
  ["%DLQ%*", "%RETRY%orders", false],
  ["*", "SCHEDULE_TOPIC_XXXX", false],
  ["RMQ_SYS_TRACE_TOPIC", "RMQ_SYS_TRACE_TOPIC", true],
])("whether %s covers %s is %s", (pattern, topic, isCovered) => {
  expect(namespace.problemWith(pattern)).toBeUndefined()
  expect(namespace.covers(pattern, topic)).toBe(isCovered)
})

it("refuses a pattern that no topic could match", () => {
  expect(namespace.problemWith("orders.>")).toContain("* for any text")
})
