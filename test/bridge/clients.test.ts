// The real command, between the official clients and real servers.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { rmSync } from "node:fs"
import { fileURLToPath } from "node:url"
import * as Modern from "@modelcontextprotocol/client"
import * as ModernStdio from "@modelcontextprotocol/client/stdio"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from "@modelcontextprotocol/sdk/types.js"
import { Aedes } from "aedes"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { appForTest, longWait } from "../mqtt/support.ts"
import { tempFolder } from "../support/app.ts"
import { main, startService } from "../support/process.ts"

const identity = { name: "test", version: "1" }
const capabilities = { sampling: {}, roots: {}, elicitation: { form: {} } }
const replies = [
  [
    CreateMessageRequestSchema,
    { role: "assistant", model: "m", content: { type: "text", text: "sampled words" } },
  ],
  [ListRootsRequestSchema, { roots: [{ uri: "file:///project" }] }],
  [ElicitRequestSchema, { action: "accept", content: { name: "Ada" } }],
]

const connect = async (isModern, { url, secret = "" }) => {
  const client = isModern
    ? new Modern.Client(identity, { capabilities, versionNegotiation: { mode: "auto" } })
    : new Client(identity, { capabilities })
  for (const [schema, reply] of replies)
    client.setRequestHandler(isModern ? schema.shape.method.value : schema, () => reply)
  const Transport = isModern ? ModernStdio.StdioClientTransport : StdioClientTransport
  onTestFinished(() => client.close())
  await client.connect(
    new Transport({ command: process.execPath, args: [main, "bridge", url], env: { MQDESK_KEY: secret } }),
  )
  const call = (name, args = {}, options = {}) =>
    client.callTool({ name, arguments: args }, ...(isModern ? [] : [undefined]), options)
  return { client, call }
}

/** Left alone, the reference server would listen on every interface. */
const onLoopback = `import { Server } from "node:net"
  const { listen } = Server.prototype
  Server.prototype.listen = function () { return listen.call(this, 0, "127.0.0.1", () => process.send(this.address())) }`

const startEverything = async () => {
  const entry = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"))
  const preload = `--import=data:text/javascript,${encodeURIComponent(onLoopback)}`
  const child = spawn(process.execPath, [preload, entry, "streamableHttp"], {
    env: {},
    stdio: ["ignore", "ignore", "ignore", "ipc"],
  })
  onTestFinished(() => void child.kill("SIGKILL"))
  const [{ address, port }] = await once(child, "message")
  expect(address).toBe("127.0.0.1")
  return { url: `http://${address}:${port}/mcp` }
}

describe.each([
  ["1.x", false],
  ["2.x", true],
])("the %s stdio client", (_name, isModern) => {
  it("completes sampling, roots and elicitation against the reference server", async () => {
    const { call } = await connect(isModern, await startEverything())
    expect(JSON.stringify(await call("trigger-sampling-request", { prompt: "hi" }))).toContain(
      "sampled words",
    )
    expect(JSON.stringify(await call("get-roots-list"))).toContain("file:///project")
    expect(JSON.stringify(await call("trigger-elicitation-request"))).toContain("Ada")
  })

  it("goes on working across a restart of mqdesk", async () => {
    const folder = tempFolder()
    let service = await startService(folder)
    onTestFinished(async () => {
      await service.stop()
      rmSync(folder, { recursive: true })
    })
    const { client, call } = await connect(isModern, service)
    if (isModern) expect(client.getNegotiatedProtocolVersion()).toBe("2026-07-28")
    const publish = () => call("post_api_v5_publish", { body: { topic: "t", payload: "x" } })
    const before = await publish()
    expect(before.isError).toBeFalsy()
    await service.stop()
    service = await startService(folder, { port: new URL(service.url).port })
    expect((await publish()).isError).toBeFalsy()
  })

  it("removes a collect's subscription by cancelling it", async () => {
    const listen = vi.spyOn(Aedes.prototype, "listen")
    onTestFinished(() => listen.mockRestore())
    const { call } = await connect(isModern, await appForTest())
    const broker = listen.mock.contexts.at(-1)
    // aedes has no public count, so this reads its routing table.
    const subscriptions = () => broker.mq._matcher.match("t").length
    const cancel = new AbortController()
    const collecting = call(
      "subscribe_collect",
      { topic_filter: "t", qos: 1, max_messages: 1, timeout_seconds: 30 },
      { signal: cancel.signal },
    )
    await expect.poll(subscriptions, longWait).toBe(1)
    cancel.abort("enough")
    await expect(collecting).rejects.toThrow("enough")
    await expect.poll(subscriptions, longWait).toBe(0)
  })

  it("is told when its key is wrong", async () => {
    await expect(connect(isModern, { url: (await appForTest()).url, secret: "wrong" })).rejects.toThrow(
      /key/i,
    )
  })
})
