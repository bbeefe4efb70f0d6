// Every route of the embedded broker, over HTTP and as a tool.
import { connectAsync, type MqttClient } from "mqtt"
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest"
import type { Method } from "../../src/toolkit/rest/Operation.ts"
import { RestApi } from "../../src/toolkit/rest/RestApi.ts"
import { toolName } from "../../src/toolkit/rest/toolName.ts"
import { errorOf, startApp } from "../support/app.ts"
import { type Sample, samples } from "./paritySamples.ts"
import { rest, rules } from "./restSupport.ts"
import { type App, appForTest, closing, device, longWait, publish } from "./support.ts"

type Input = Pick<Sample, "params" | "query" | "body">

const routeOf = (name: string) => {
  const [method, path = ""] = name.split(" ")
  return { method: method as Method, path }
}

/** Both give the answer's text, or an error's code. A refusal of any kind reads `FORBIDDEN`. */
const interfaces = {
  mcp: async (app: App, name: string, { params, query, body }: Input, secret?: string) => {
    const call = { name: toolName(routeOf(name)), arguments: { ...params, query, body } }
    const { result, error } = await app.rpc("tools/call", call, { secret, query: "?toolsets=all" })
    if (error?.code === -32602) return { error: "FORBIDDEN" }
    if (result.isError) return { error: errorOf(result).code.replace("invalid_arguments", "BAD_REQUEST") }
    return { text: result.content[0].text as string }
  },
  rest_api: async (app: App, name: string, { params = {}, query = {}, body }: Input, secret?: string) => {
    const { method, path } = routeOf(name)
    const filled = path.replaceAll(/\{(\w+)\}/g, (_, field) => encodeURIComponent(params[field] ?? ""))
    const search = new URLSearchParams(Object.entries(query).map(([key, value]) => [key, String(value)]))
    const answer = await rest(app, method, search.size > 0 ? `${filled}?${search}` : filled, body, secret)
    if (answer.status >= 400) return { error: answer.body.code as string }
    return { text: answer.text || JSON.stringify({ status: answer.status }) }
  },
}

const table = Object.entries(samples)

describe("the routes", () => {
  let app: App
  let pump: MqttClient | undefined
  beforeAll(async () => {
    app = await startApp({ settings: { mqtt: { allow_anonymous: true } } })
    // A page and more for GET /audit. A read's record is stored a moment after its reply.
    await Promise.all([run("GET /status"), run("GET /status")])
    await vi.waitUntil(async () => (await app.auditRecords()).length === 2, { timeout: 30_000 })
  })
  afterAll(async () => {
    await pump?.endAsync(true)
    await app.stop()
  })

  const run = (name: string) => interfaces.rest_api(app, name, samples[name] ?? {})

  const prepare = async ({ after = [] }: Sample) => {
    if ((await run("GET /clients/{clientid}")).text?.includes('"connected":true') !== true) {
      await run("POST /listeners/{id}/start")
      await pump?.endAsync(true)
      pump = await connectAsync(app.mqttUrl, { clientId: "pump", reconnectPeriod: 0 }, false)
      await pump.subscribeAsync("t", { qos: 1 })
    }
    for (const name of after) await run(name)
  }

  it("each have a sample, a tool and an entry in the OpenAPI document", async () => {
    const expected = Object.keys(samples).toSorted()
    const served = (await app.run(RestApi)).routes()
    expect(served.map(({ method, path }) => `${method} ${path}`).toSorted()).toEqual(expected)
    expect(await app.toolNames({ query: "?toolsets=all" })).toEqual(
      expect.arrayContaining(served.map(toolName)),
    )

    const document = await (await fetch(new URL("/api-docs/swagger.json", app.url))).json()
    const { openapi, servers, paths } = document as {
      openapi: string
      servers: unknown
      paths: Record<string, object>
    }
    const documented = Object.entries(paths).flatMap(([path, item]) =>
      Object.entries(item).map(([method, operation]) => {
        expect(operation.description, path).toMatch(/\w/)
        // An operation's own empty list would say that it needs no key.
        expect(operation.security, path).not.toEqual([])
        return `${method.toUpperCase()} ${path}`
      }),
    )
    expect([openapi[0], servers, documented.toSorted()]).toEqual(["3", [{ url: "/api/v5" }], expected])
  })

  it.for(table)("answer alike: %s", async ([name, sample]) => {
    const answers = []
    for (const call of Object.values(interfaces)) {
      await prepare(sample)
      const { text, error } = await call(app, name, sample)
      expect(error).toBeUndefined()
      const steady = text?.replaceAll(/"[0-9A-F]{32}"/g, '"id"')
      answers.push(sample.moving ? steady?.replaceAll(/\d[\d.]*/g, "0") : steady)
    }
    expect(answers[0]).toBe(answers[1])
  })

  it("have a page that loads nothing from elsewhere", async () => {
    const response = await fetch(new URL("/api-docs", app.url))
    expect([response.status, response.headers.get("content-type")]).toEqual([
      200,
      expect.stringContaining("text/html"),
    ])
    const html = await response.text()
    expect(html).toContain("/banned/{as}/{who}")
    const markup = html.replaceAll(/(<script[^>]*>)[^]*?<\/script>/g, "$1")
    expect(markup).not.toMatch(/(src=|href=|url\(|@import\s*)["']?(https?:)?\/\//)
    // The script is too large to vouch for, so the browser is told to refuse other origins.
    const policy = response.headers.get("content-security-policy")
    expect(policy).toContain("default-src 'self'")
    expect(policy).not.toMatch(/https?:|\*/)
  })

  it("keep the default list within 40 tools and 32 KB", async () => {
    const { result } = await app.rpc("tools/list", {})
    expect(result.tools.length).toBeLessThanOrEqual(40)
    expect(Buffer.byteLength(JSON.stringify(result))).toBeLessThanOrEqual(32 * 1024)
  })
})

describe.for([false, true])("with read-only mode %s", (read_only) => {
  it.for(["viewer", "member", "administrator"] as const)(
    "a %s has the same rights over both interfaces, and each call is audited once",
    async (role) => {
      const app = await appForTest({}, { mcp: { read_only } })
      const calls: Array<string> = []
      for (const scope of ["monitoring", "publish", "manage", "mailbox"] as const) {
        const { api_secret } = await app.createKey({ name: scope, role, scopes: [scope] })
        for (const [name, sample] of table) {
          const allowed =
            scope === sample.scope && (name.startsWith("GET") || (role !== "viewer" && !read_only))
          for (const [from, call] of Object.entries(interfaces)) {
            const { error } = await call(app, name, sample, api_secret)
            expect(error === "FORBIDDEN", `${scope}: ${name} over ${from}`).toBe(!allowed)
            expect(error ?? "").not.toMatch(/internal|BAD_REQUEST/i)
            calls.push([scope, from, toolName(routeOf(name)), error === undefined].join(" "))
          }
        }
      }
      const audited = async () =>
        (await app.auditRecords())
          .filter(({ from }) => from !== "cli")
          .map(({ key, from, operation, result }) => [key, from, operation, result === "ok"].join(" "))
      await expect.poll(async () => (await audited()).toSorted(), longWait).toEqual(calls.toSorted())
    },
  )
})

describe.for(Object.entries(interfaces))("over %s", ([, call]) => {
  it("a client id or topic stays data", async () => {
    const app = await appForTest({ allow_anonymous: true })
    const json = async (name: string, input: Input) => {
      const { text = "null", error } = await call(app, name, input)
      expect(error, `${name} ${JSON.stringify(input)}`).toBeUndefined()
      return JSON.parse(text)
    }
    const bystander = await device(app.mqttUrl, { clientId: "a" })
    await publish(app, { topic: "a", retain: true })
    const topics = [
      "../banned",
      "a/../../messages",
      "a/subscriptions",
      "/",
      "%",
      "%2F",
      "%252F",
      "a;b",
      "a?b=c&d",
      "a b",
      "7",
      "é",
    ]
    for (const name of [...topics, "+", "#", "a+b", "a#b"]) {
      const kicked = closing(await device(app.mqttUrl, { clientId: name }))
      const params = { clientid: name }
      expect(await json("GET /clients/{clientid}", { params })).toMatchObject(params)
      expect((await json("GET /clients", { query: params })).data).toMatchObject([params])
      await json("DELETE /clients/{clientid}", { params })
      await kicked
      const ban = { as: "clientid", who: name }
      await json("POST /banned", { body: ban })
      await json("DELETE /banned/{as}/{who}", { params: ban })
      await json(`PUT ${rules}/clients/{clientid}`, { params, body: { ...params, rules: [] } })
    }
    for (const topic of topics) {
      await publish(app, { topic, retain: true })
      expect(await json("GET /mqtt/retainer/message/{topic}", { params: { topic } })).toMatchObject({ topic })
      await json("DELETE /mqtt/retainer/message/{topic}", { params: { topic } })
    }
    for (const topic of ["#", "+"]) {
      const answer = await call(app, "DELETE /mqtt/retainer/message/{topic}", { params: { topic } })
      expect(answer).toEqual({ error: "BAD_REQUEST" })
    }
    expect((await json("GET /mqtt/retainer/messages", {})).data).toMatchObject([{ topic: "a" }])
    expect(bystander.connected).toBe(true)
  })
})
