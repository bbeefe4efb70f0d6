import { expect, it, onTestFinished } from "vitest"
import { startApp } from "../support/app.ts"
import { startServer } from "./apiSupport.ts"
import { appForTest, collect, publish } from "./support.ts"

it("requests to an outside broker are child spans of their call, and hold no argument", async () => {
  const collector = await startServer(() => [200, {}])
  onTestFinished(async () => void (await collector.stop()))
  const broker = await appForTest({ allow_anonymous: true })
  const app = await startApp({
    settings: { mqtt: { url: broker.mqttUrl }, telemetry: { otlp_url: collector.url } },
  })
  await publish(app, { topic: "an-argument", retain: true })
  await collect(app, { topic_filter: "an-argument" })
  // Stopping sends the spans.
  await app.stop()

  const spans = collector.requests
    .flatMap(({ body }) => JSON.parse(body.toString()).resourceSpans)
    .flatMap(({ scopeSpans }) => scopeSpans.flatMap((scope) => scope.spans))
  const parentOf = (name: string) => {
    const child = spans.find((span) => span.name === name)
    return spans.find((span) => span.spanId === child?.parentSpanId)?.name
  }
  expect(parentOf("mqtt publish")).toBe("tools/call post_api_v5_publish")
  expect(parentOf("mqtt subscribe")).toBe("tools/call subscribe_collect")
  expect(JSON.stringify(spans)).not.toContain("an-argument")
})
