import { once } from "node:events"
import { createServer } from "node:http"
import { createInterface } from "node:readline"
import { PassThrough } from "node:stream"
import { text } from "node:stream/consumers"
import { Effect, Layer, ManagedRuntime } from "effect"
import { TestClock, TestConsole } from "effect/testing"
import { onTestFinished, vi } from "vitest"
import { Endpoint } from "../../src/mcp/bridge/Endpoint.ts"
import { runRelay } from "../../src/mcp/bridge/relay.ts"
import { Stdio } from "../../src/mcp/Stdio.ts"
import { spawnCli } from "../support/process.ts"

export const until = (condition) => vi.waitUntil(condition, { timeout: 15_000, interval: 5 })

export const request = (id, method = "work", params?) => ({ jsonrpc: "2.0", id, method, params })
export const notification = (method, params?) => ({ jsonrpc: "2.0", method, params })
export const result = (id, value = {}) => ({ jsonrpc: "2.0", id, result: value })
export const cancellation = (requestId) => notification("notifications/cancelled", { requestId })
const lineOf = (frame) => (typeof frame === "string" ? frame : JSON.stringify(frame))

/** One HTTP request to the scripted server, and the ways to reply to it. */
const exchangeOf = (incoming, response, body) => {
  const frame = body === "" ? {} : JSON.parse(body)
  const exchange = {
    body,
    frame,
    response,
    /** The JSON-RPC method, "answer", "GET" or "DELETE". */
    kind: incoming.method === "POST" ? (frame.method ?? "answer") : incoming.method,
    path: incoming.url,
    headers: incoming.headers,
    session: incoming.headers["mcp-session-id"],
    port: incoming.socket.remotePort,
    closed: false,
    status: (code, headers = {}, content = "") => response.writeHead(code, headers).end(content),
    json: (reply, headers = {}) =>
      exchange.status(200, { "content-type": "application/json", ...headers }, lineOf(reply)),
    stream: () => {
      if (!response.headersSent)
        response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders()
      return response
    },
    event: (data, id?) => exchange.stream().write(`${id ? `id: ${id}\n` : ""}data: ${lineOf(data)}\n\n`),
  }
  response.on("close", () => (exchange.closed = true))
  return exchange
}

/** A script that never replies, so that the test can reply later. */
export const hold = () => {}

/** A well-behaved loopback server, except for the kinds of exchange that `script` takes over. */
export const scriptedServer = async (script = {}) => {
  const seen = []
  const sessions = new Set()
  const all = (kind) => seen.filter((exchange) => exchange.kind === kind)
  const defaultReply = ({ kind, frame, json, status, stream }) => {
    if (kind === "initialize") {
      const session = `s${all(kind).length}`
      sessions.add(session)
      json(result(frame.id, { protocolVersion: "2025-11-25" }), { "mcp-session-id": session })
    } else if (kind === "GET") stream()
    else if (frame.method && "id" in frame) json(result(frame.id))
    else status(202)
  }
  const server = createServer(async (incoming, response) => {
    const exchange = exchangeOf(incoming, response, await text(incoming))
    seen.push(exchange)
    if (exchange.session && !sessions.has(exchange.session)) exchange.status(404)
    else (script[exchange.kind] ?? defaultReply)(exchange, defaultReply)
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const stop = () => server.close().closeAllConnections()
  onTestFinished(stop)
  const nth = (kind, index = 0) => until(() => all(kind)[index])
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, seen, sessions, all, nth, stop }
}

const clientOn = (stdin, stdout) => {
  const lines = []
  const frames = []
  createInterface(stdout).on("line", (line) => {
    lines.push(line)
    frames.push(JSON.parse(line))
  })
  const send = (...sent) => stdin.write(sent.map((frame) => `${lineOf(frame)}\n`).join(""))
  const answers = (id) => frames.filter((frame) => frame.id === id && !frame.method)
  const answer = (id) => until(() => answers(id)[0])
  const call = (id, method?, params?) => {
    send(request(id, method, params))
    return answer(id)
  }
  const handshake = async () => {
    await call("hello", "initialize")
    send(notification("notifications/initialized"))
  }
  /** Waits for a request or notification from the server, by its position. */
  const serverMessage = (index = 0) => until(() => frames.filter((frame) => frame.method)[index])
  return { stdin, stdout, lines, frames, send, answers, answer, call, handshake, serverMessage }
}

/** The relay in this process. */
export const startRelay = async (url, { maxCalls = 8, idleTimeoutMs = 60_000, testClock = false } = {}) => {
  const [stdin, stdout] = [new PassThrough(), new PassThrough()]
  const runtime = ManagedRuntime.make(
    Layer.mergeAll(
      Endpoint.layer({ url, key: undefined, headers: [], allowHttp: false }),
      Stdio.layer(stdin, stdout),
      TestConsole.layer,
      testClock ? TestClock.layer() : Layer.empty,
    ),
  )
  await runtime.runPromise(Effect.void)
  const ended = runtime.runPromiseExit(runRelay({ maxCalls, idleTimeoutMs }))
  onTestFinished(() => runtime.dispose())
  return {
    ...clientOn(stdin, stdout),
    ended,
    warnings: () => runtime.runSync(TestConsole.errorLines),
    advanceClock: (duration) => runtime.runPromise(TestClock.adjust(duration)),
  }
}

/** A scripted server and a relay, past the handshake. */
export const connected = async (script = {}, options = {}) => {
  const server = await scriptedServer(script)
  const client = await startRelay(server.url, options)
  await client.handshake()
  return { server, client, standalone: await server.nth("GET") }
}

/** The real command. */
export const spawnBridge = (args, env = {}, entry?) => {
  const cli = spawnCli(["bridge", ...args], { env: { MQDESK_KEY: "", ...env }, entry })
  onTestFinished(() => void cli.child.kill("SIGKILL"))
  return { ...cli, ...clientOn(cli.child.stdin, cli.child.stdout) }
}
