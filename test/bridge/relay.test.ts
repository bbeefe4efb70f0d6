import { setTimeout as pause } from "node:timers/promises"
import { describe, expect, it } from "vitest"
import { maxMessageBytes } from "../../src/mcp/bridge/body.ts"
import {
  cancellation,
  connected,
  hold,
  notification,
  request,
  result,
  scriptedServer,
  startRelay,
  until,
} from "./support.ts"

const sampling = (id) => request(id, "sampling/createMessage")
const modern = { _meta: { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } }
const upTo = (count) => Array.from({ length: count }, (_, index) => index)

describe("frames", () => {
  it("pass byte for byte in all four directions, under one id", async () => {
    const { server, client } = await connected({ work: hold })
    const [call, ask, reply, answer] = [
      '"method":"work"',
      '"method":"roots/list"',
      '"result":{"n":1.0}',
      '"result":{}',
    ].map((part) => `{"jsonrpc":"2.0", "id":9007199254740993,${part},"extra":"é"}`)
    client.send(call)
    const work = await server.nth("work")
    work.event(ask)
    await client.serverMessage()
    client.send(reply)
    const posted = await server.nth("answer")
    work.event(answer)
    await until(() => client.lines.length === 3)
    expect([work.body, posted.body, ...client.lines.slice(1)]).toEqual([call, reply, ask, answer])
    expect(posted.headers).toMatchObject({ "mcp-session-id": "s1", "mcp-protocol-version": "2025-11-25" })
  })

  it("that are malformed or oversized get an error, and the next is served", async () => {
    const { client } = await connected()
    client.send("nonsense", '{"id":1,"method":', '{"id":007,', "[]", "\r", "")
    client.send(
      request(2, "work", { padding: "x".repeat(maxMessageBytes) }),
      `${JSON.stringify(request(3))}\r`,
    )
    await client.answer(3)
    expect(client.frames.slice(1).map(({ id, error }) => [id, error?.code])).toEqual([
      [null, -32700],
      [1, -32700],
      [null, -32700],
      [null, -32600],
      [2, -32600],
      [3, undefined],
    ])
  })

  it("that are broken answers don't fail a call with the same id", async () => {
    const { server, client } = await connected({ work: hold })
    client.send(request(1), '{"jsonrpc":"2.0","id":1,"result":{')
    ;(await server.nth("work")).json(result(1))
    await client.call(2, "ping")
    expect(client.answers(1)).toEqual([result(1)])
  })

  it("from the server reach stdout only if they are JSON-RPC and awaited", async () => {
    const noise = ["<html>", { id: 1, result: "no version" }, result(99), result(1), result(1)]
    const { client } = await connected({ work: ({ event }) => noise.forEach((each) => event(each)) })
    await client.call(1)
    await client.call(2, "ping")
    expect(client.frames.slice(1)).toEqual([result(1), result(2)])
  })

  it("wait for a slow reader at the server", async () => {
    const { client, standalone } = await connected()
    client.stdout.pause()
    const bulky = notification("notifications/message", { data: "x".repeat(100_000) })
    for (const _ of upTo(300)) standalone.event(bulky)
    await pause(500)
    expect(client.stdout.writableLength + client.stdout.readableLength).toBeLessThan(500_000)
    expect(standalone.response.writableLength).toBeGreaterThan(0)
    client.stdout.resume()
    expect(await client.serverMessage(299)).toEqual(bulky)
  })
})

describe("the handshake", () => {
  it("keeps stdin's order, but holds up no server request or answer", async () => {
    const server = await scriptedServer({ initialize: hold, "notifications/initialized": hold })
    const client = await startRelay(server.url)
    client.send(
      request(0, "initialize"),
      request(1, "ping"),
      notification("notifications/initialized"),
      request(2),
    )
    const initialize = await server.nth("initialize")
    initialize.event(request(0, "roots/list"))
    client.send(result((await client.serverMessage()).id))
    await server.nth("answer")
    initialize.event(result(0, { protocolVersion: "2025-11-25" }))
    const initialized = await server.nth("notifications/initialized")
    await pause(50)
    expect(server.seen.map(({ kind }) => kind)).toEqual([
      "initialize",
      "answer",
      "ping",
      "notifications/initialized",
    ])
    initialized.status(202)
    expect(await client.answer(2)).toEqual(result(2))
  })

  it("doesn't queue 2026-07-28 calls after it was refused", async () => {
    const server = await scriptedServer({ initialize: ({ status }) => status(400), work: hold })
    const client = await startRelay(server.url)
    await client.call(0, "initialize")
    client.send(request(1, "work", modern))
    expect(await client.call(2, "ping", modern)).toEqual(result(2))
  })
})

describe("server requests", () => {
  it("are answered, and calls cancelled, while every slot awaits sampling", async () => {
    const { server, client } = await connected(
      { work: ({ event, frame }) => event(sampling(frame.id)) },
      { maxCalls: 4 },
    )
    client.send(...upTo(6).map((id) => request(id)))
    await client.serverMessage(3)
    client.send(...upTo(4).map((id) => result(id)))
    await server.nth("answer", 3)
    expect(server.all("work")).toHaveLength(4)
    client.send(cancellation(4), cancellation(0))
    expect((await server.nth("notifications/cancelled")).frame).toEqual(cancellation(0))
    expect((await server.nth("work", 4)).frame.id).toBe(5)
    for (const { event, frame } of server.all("work")) event(result(frame.id))
    await client.call("last", "ping")
    await Promise.all([1, 2, 3, 5].map(client.answer))
    expect(upTo(6).map((id) => client.answers(id).length)).toEqual([0, 1, 1, 1, 0, 1])
  })

  it("are bounded at 256, and expire", async () => {
    const { server, client, standalone } = await connected({}, { testClock: true })
    for (const id of upTo(257)) standalone.event(sampling(id))
    expect((await server.nth("answer")).frame).toMatchObject({ id: 256, error: { code: -32603 } })
    await client.advanceClock("10 minutes")
    expect((await server.nth("answer", 256)).frame.error.message).toContain("in time")
    standalone.event(sampling("next"))
    expect(await client.serverMessage(256)).toEqual(sampling("next"))
  })

  it("that nothing awaits get no answer, and a rate-limited warning", async () => {
    const { server, client, standalone } = await connected({}, { testClock: true })
    standalone.event(sampling(0))
    standalone.event(cancellation(0))
    expect(await client.serverMessage(1)).toEqual(cancellation(0))
    client.send(...upTo(50).map((id) => result(id)))
    await client.call("a")
    await client.advanceClock("1 second")
    client.send(result(50))
    await client.call("b")
    expect(client.warnings()).toEqual([
      expect.stringContaining("answer to 0"),
      expect.stringContaining("49 more"),
    ])
    expect(server.all("answer")).toEqual([])
  })

  it("of a dead session lose their answers, even if the new one uses the id", async () => {
    const { server, client, standalone } = await connected()
    standalone.event(sampling(0))
    await client.serverMessage()
    server.sessions.clear()
    await client.call(1)
    ;(await server.nth("GET", 1)).event(sampling(0))
    client.send(result(0, { stale: true }), result((await client.serverMessage(1)).id, { fresh: true }))
    await server.nth("answer")
    await client.call(2)
    expect(server.all("answer").map(({ session, frame }) => [session, frame])).toEqual([
      ["s2", result(0, { fresh: true })],
    ])
  })
})

describe("a failing call", () => {
  it.each([
    ["HTTP 502 Bad Gateway: upstream down", ({ status }) => status(502, {}, "upstream down")],
    ["MQDESK_KEY", ({ status }) => status(401)],
    ["HTTP 202", ({ status }) => status(202)],
    [
      "too busy",
      ({ status }) => status(429, {}, '{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"too busy"}}'),
    ],
    ["lost the request", ({ response }) => response.destroy()],
    ["ended before its answer", ({ stream }) => stream().end()],
    ["ended before its answer", ({ response }) => response.write("{", () => response.destroy())],
    ["ended before its answer", ({ stream }) => stream().end("retry: 1\nid: \u0001\ndata:\n\n")],
    ["no answer for 0.3 seconds", hold],
    ["no answer for 0.3 seconds", ({ stream }) => stream()],
    ["no answer for 0.3 seconds", ({ stream }) => stream().write("retry: 1\nid: a\ndata:\n\n")],
    ["no answer for 0.3 seconds", ({ stream }) => stream().end("retry: 1\nid: a\ndata:\n\n")],
    ["redirects (302)", ({ status }) => status(302, { location: "/other" })],
  ])("gets one error and is not resent: %s (%#)", async (message, work) => {
    const { server, client } = await connected({ work }, { idleTimeoutMs: 300 })
    expect((await client.call(1)).error.message).toContain(message)
    expect(await client.call(2, "ping")).toEqual(result(2))
    expect([client.answers(1).length, server.all("work").length]).toEqual([1, 1])
  })

  it("names a server that stays down", async () => {
    const server = await scriptedServer()
    const client = await startRelay(server.url)
    server.stop()
    expect((await client.call(1)).error.message).toContain(`cannot reach ${new URL(server.url).origin}`)
  })
})

describe("recovery", () => {
  it("shares one unseen handshake among the calls that meet a 404", async () => {
    const { server, client } = await connected()
    server.sessions.clear()
    expect(await Promise.all(upTo(5).map((id) => client.call(id)))).toEqual(upTo(5).map((id) => result(id)))
    expect(server.all("initialize").map(({ frame }) => frame)).toEqual(
      upTo(2).map(() => request("hello", "initialize")),
    )
    expect(server.all("notifications/initialized").map(({ session }) => session)).toEqual(["s1", "s2"])
    expect(client.frames).toHaveLength(6)
  })

  it("gives up on a second 404", async () => {
    const { server, client } = await connected({ work: ({ status }) => status(404) })
    expect((await client.call(1)).error.message).toContain("404")
    expect([server.all("initialize").length, server.all("work").length]).toEqual([2, 2])
  })

  it("resumes a call's stream from its last event", async () => {
    const { server, client } = await connected({ work: ({ event }) => event(notification("progress"), "e1") })
    client.send(request(1))
    await client.serverMessage()
    server.all("work")[0].response.destroy()
    const resumed = await server.nth("GET", 1)
    resumed.event(result(1))
    expect(await client.answer(1)).toEqual(result(1))
    expect([resumed.headers["last-event-id"], server.all("work").length]).toEqual(["e1", 1])
  })

  it("reopens the standalone stream ever more slowly, and renews a session lost meanwhile", async () => {
    const { server, client, standalone } = await connected(
      { GET: ({ headers, status, stream }) => (headers["last-event-id"] === "e1" ? status(503) : stream()) },
      { testClock: true },
    )
    standalone.event(notification("news"), "e1")
    standalone.response.end()
    const getsAfter = async (millis) => {
      await pause(150)
      await client.advanceClock(millis)
      await pause(150)
      return server.all("GET").length
    }
    expect([await getsAfter(250), await getsAfter(499), await getsAfter(1)]).toEqual([2, 2, 3])
    server.sessions.clear()
    await getsAfter(1000)
    const renewed = await server.nth("GET", 4)
    expect([renewed.session, renewed.headers["last-event-id"]]).toEqual(["s2", undefined])
  })

  it("keeps a connection whose stream ends just after the answer", async () => {
    const { server, client } = await connected({ work: ({ event, frame }) => event(result(frame.id)) })
    await client.call(1)
    const [first] = server.all("work")
    await pause(20)
    expect(first.closed).toBe(false)
    first.response.end()
    await pause(50)
    await client.call(2)
    expect(server.all("work")[1].port).toBe(first.port)
    await until(() => server.all("work")[1].closed)
  })
})

describe("on 2026-07-28", () => {
  it("a tool with an invalid x-mcp-header is dropped, and the others stay", async () => {
    const marked = (header, type = "string") => ({ type, "x-mcp-header": header })
    const valid = [
      { a: marked("A"), b: { properties: { c: marked("C", "integer"), d: marked("D", "boolean") } } },
      { "x-mcp-header": { type: "object", default: { "x-mcp-header": "" } } },
    ]
    const invalid = [
      ...["", "a b", "a:b", "a\n", "é", 1, null].map((header) => ({ a: marked(header) })),
      ...["number", "object", "array", "null", null].map((type) => ({ a: marked("A", type) })),
      { a: marked("Same"), b: { properties: { c: marked("sAME") } } },
      { a: { items: marked("A") } },
      { a: { anyOf: [{ properties: { b: marked("B") } }] } },
      { a: { $defs: { default: marked("A") } } },
    ]
    const toolOf = (properties, index) => ({ name: `t${index}`, inputSchema: { type: "object", properties } })
    const tools = [...[...valid, ...invalid].map(toolOf), { name: "root", inputSchema: marked("A") }]
    const server = await scriptedServer({
      "tools/list": ({ json, frame }) => json(result(frame.id, { tools, nextCursor: "more" })),
    })
    const client = await startRelay(server.url)
    expect((await client.call(1, "tools/list", modern)).result).toEqual({
      tools: valid.map(toolOf),
      nextCursor: "more",
    })
  })

  it("headers come from the frame, and a cancellation closes the stream", async () => {
    const inputSchema = { properties: { region: { type: "string", "x-mcp-header": "Region" } } }
    const server = await scriptedServer({
      "tools/list": ({ json, frame }) => json(result(frame.id, { tools: [{ name: "é", inputSchema }] })),
      "tools/call": ({ stream }) => stream(),
    })
    const client = await startRelay(server.url)
    await client.call(1, "tools/list", modern)
    client.send(request(2, "tools/call", { ...modern, name: "é", arguments: { region: "eu" } }))
    const call = await server.nth("tools/call")
    expect(call.headers).toMatchObject({
      "mcp-protocol-version": "2026-07-28",
      "mcp-method": "tools/call",
      "mcp-name": "=?base64?w6k=?=",
      "mcp-param-region": "eu",
    })
    client.send(cancellation(2))
    await until(() => call.closed)
    await client.call(3, "ping", modern)
    expect([client.answers(2), server.all("notifications/cancelled")]).toEqual([[], []])
  })
})

it("relays a ping, a list and a cancellation while every slot is parked", async () => {
  const { server, client } = await connected({ work: hold }, { maxCalls: 2 })
  client.send(...upTo(3).map((id) => request(id)))
  await server.nth("work", 1)
  expect(await client.call("ping", "ping")).toHaveProperty("result")
  expect(await client.call("list", "tools/list")).toHaveProperty("result")
  expect(server.all("work")).toHaveLength(2)
  client.send(cancellation(0))
  expect((await server.nth("notifications/cancelled")).frame).toEqual(cancellation(0))
})

it.each([
  { name: "fetch_messages", arguments: { wait_seconds: 10 } },
  { name: "subscribe_collect" },
  { name: "nats_request" },
  { name: "mqtt_request" },
  { name: "mqtt_explore_topics" },
  { name: "kafka_diagnose_consumer_lag" },
  { name: "rabbitmq_diagnose_queue" },
  { name: "check_health" },
  { name: "get_lag_history" },
])("relays a short call while 500 of $name wait", async (waiting) => {
  const { server, client } = await connected({ "tools/call": hold }, { maxCalls: 2 })
  client.send(...upTo(500).map((id) => request(id, "tools/call", waiting)))
  await server.nth("tools/call", 1)
  client.send(request("short", "tools/call", { name: "fetch_messages", arguments: { wait_seconds: 0 } }))
  expect((await server.nth("tools/call", 2)).frame.id).toBe("short")
  expect(server.all("tools/call")).toHaveLength(3)
  client.send(...upTo(500).toReversed().map(cancellation))
})

it("refuses a call with too many values under its id, even if that comes last", async () => {
  const { server, client } = await connected()
  client.send({ jsonrpc: "2.0", method: "work", params: { list: upTo(100_000) }, id: 7 })
  expect((await client.answer(7)).error.message).toContain("100000 values")
  expect(server.all("work")).toEqual([])
})

it("fails the calls that outlast the grace period after stdin closes", async () => {
  const { server, client } = await connected({ work: hold }, { testClock: true, maxCalls: 1 })
  client.send(request(1), request(2))
  client.stdin.end()
  await server.nth("work")
  await client.advanceClock("5 seconds")
  expect((await client.ended)._tag).toBe("Success")
  expect(client.frames.slice(1)).toMatchObject([1, 2].map((id) => ({ id, error: { code: -32603 } })))
  expect(server.all("DELETE")).toHaveLength(1)
})
