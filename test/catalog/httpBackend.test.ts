import { once } from "node:events"
import { createServer } from "node:http"
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Redacted, Tracer } from "effect"
import * as HttpBackend from "../../src/toolkit/HttpBackend.ts"

/** A backend whose server answers with `handle`. */
const backendFor = Effect.fnUntraced(function* (handle, login?) {
  const server = yield* Effect.acquireRelease(
    Effect.sync(() => createServer(handle).listen(0, "127.0.0.1")),
    (open) => Effect.sync(() => open.close().closeAllConnections()),
  )
  yield* Effect.promise(() => once(server, "listening"))
  const url = new URL(`http://ann:hunter2@127.0.0.1:${server.address().port}/base/`)
  return yield* HttpBackend.make({ name: "test", table: "test", url, login })
})

const get = { method: "GET", target: "/queues/%2F", route: "/queues/{name}" } as const
const password = Redacted.make("hunter2")

it.effect.each([
  [{ username: "ann", password }, `Basic ${btoa("ann:hunter2")}`, "Basic <redacted by mqdesk>"],
  [{ token: password }, "Bearer hunter2", "Bearer <redacted by mqdesk>"],
])("logs in, reuses its connection and hides its credentials (%#)", ([login, header, shown]) =>
  Effect.gen(function* () {
    const sockets = new Set()
    const backend = yield* backendFor((request, response) => {
      sockets.add(request.socket)
      response.writeHead(418).end(`${request.url} ${request.headers.authorization}`)
    }, login)
    yield* backend.send(get, 100)
    yield* Effect.promise(() => new Promise(setImmediate))
    const { status, bytes } = yield* backend.send(get, 100)
    expect([status, bytes.toString(), sockets.size]).toEqual([418, `/base/queues/%2F ${header}`, 1])
    expect(backend.withoutCredentials(bytes.toString())).toBe(`/base/queues/%2F ${shown}`)
    expect(backend.url).toMatch(/^http:\/\/127.0.0.1:\d+\/base$/)
  }),
)

it.effect("takes a reply at the limit, and refuses one over it", () =>
  Effect.gen(function* () {
    const backend = yield* backendFor((_, response) => response.end("x".repeat(200_000)))
    expect((yield* backend.send(get, 200_000)).bytes).toHaveLength(200_000)
    expect((yield* Effect.flip(backend.send(get, 199_999))).code).toBe("output_too_large")
  }),
)

it.effect("a reply that is cut short fails, and a write is then not to be retried", () =>
  Effect.gen(function* () {
    const backend = yield* backendFor((_, response) => response.write("part", () => response.destroy()))
    const failure = (method) =>
      Effect.map(Effect.flip(backend.send({ ...get, method }, 100)), ({ wire }) => wire)
    expect(yield* failure("GET")).toMatchObject({ code: "backend_error", retryable: true })
    expect(yield* failure("DELETE")).toMatchObject({ code: "backend_error", retryable: false })
  }),
)

it.effect.each([false, true])("an interrupted request closes its connection (reply begun: %s)", (begun) =>
  Effect.gen(function* () {
    const arrived = Promise.withResolvers()
    const backend = yield* backendFor((request, response) => {
      if (begun) response.write("part", () => setImmediate(arrived.resolve, request.socket))
      else arrived.resolve(request.socket)
    })
    const sending = yield* Effect.forkChild(backend.send(get, 100))
    const socket = yield* Effect.promise(() => arrived.promise)
    const closed = new Promise((resolve) => socket.once("close", resolve))
    yield* Fiber.interrupt(sending)
    yield* Effect.promise(() => closed)
    expect(socket.destroyed).toBe(true)
  }),
)

it.effect("a request's span is named for its route, and holds only the code of a failure", () =>
  Effect.gen(function* () {
    const spans = []
    const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
    const backend = yield* backendFor((_, response) => response.end("too long"))
    const send = Effect.flip(backend.send(get, 1))
    yield* Effect.withTracer(Effect.withSpan(send, "call"), tracer)
    expect(spans.map(({ name }) => name)).toEqual(["call", "test GET /queues/{name}"])
    expect(spans[1].status.exit.cause.reasons).toMatchObject([{ error: { message: "output_too_large" } }])
  }),
)
