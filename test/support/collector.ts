import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { onTestFinished } from "vitest"

/** Receives OTLP spans on loopback. An app that is given `settings` exports to it. */
export const startCollector = async () => {
  const spans = []
  const server = createServer(async (request, response) => {
    const { resourceSpans } = await json(request)
    spans.push(...resourceSpans.flatMap((resource) => resource.scopeSpans).flatMap((scope) => scope.spans))
    response.end("{}")
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server[Symbol.asyncDispose]())
  return {
    settings: { telemetry: { otlp_url: `http://127.0.0.1:${server.address().port}` } },
    childrenOf: (name) => {
      const parent = spans.find((span) => span.name === name)
      return spans.filter(
        (span) => parent && span.parentSpanId === parent.spanId && span.traceId === parent.traceId,
      )
    },
  }
}
