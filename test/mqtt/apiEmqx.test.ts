import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest"
import { exclusionOf } from "../../src/plugins/mqtt/rest/policy.ts"
import { redactionMarker } from "../../src/toolkit/Redact.ts"
import { toolName } from "../../src/toolkit/rest/toolName.ts"
import { errorOf } from "../support/app.ts"
import { portabilityFaults } from "../support/portability.ts"
import { all, basic, checkRequest, credentials, emqxDocument, managing, startServer } from "./apiSupport.ts"

const document = emqxDocument()
if (!document) console.warn("Skipping the EMQX tests: set EMQX_OPENAPI to EMQX's gzipped OpenAPI document.")

const sample = (schema) => {
  if (schema.enum) return schema.enum[0]
  if (schema.type === "array") return [sample(schema.items)]
  if (schema.type === "boolean") return true
  if (schema.type === "string") return "a/b c"
  if (schema.type !== "object") return schema.minimum ?? 1
  const names = [...(schema.required ?? []), ...("base64" in schema.properties ? ["text"] : [])]
  return Object.fromEntries(names.map((name) => [name, sample(schema.properties[name])]))
}

describe.skipIf(!document)("on EMQX's document", () => {
  let broker, app, tools, reply, operations
  const call = (name, args) => app.callTool(name, args, all)
  const textOf = async (name, args) => (await call(name, args)).content[0].text
  const last = () => broker.requests.at(-1)

  beforeAll(async () => {
    operations = Object.entries(document.paths).flatMap(([path, item]) =>
      Object.keys(item).map((method) => ({ method: method.toUpperCase(), path })),
    )
    broker = await startServer(({ url }) => (url === "/api-docs/swagger.json" ? [200, document] : reply))
    app = await managing(`${broker.url}/api/v5/`, { limits: { result_bytes: 1_000_000 } })
    tools = new Map((await (await app.connect(all)).listTools()).tools.map((tool) => [tool.name, tool]))
  })
  beforeEach(() => void (reply = [200, {}]))
  afterAll(async () => {
    await app.stop()
    await broker.stop()
  })

  test("each of the 290 operations is a portable, bounded tool of its own, or excluded", () => {
    expect(new Set(operations.map(toolName)).size).toBe(290)
    for (const operation of operations) {
      const tool = tools.get(toolName(operation))
      expect(tool === undefined, operation.path).toBe(exclusionOf(operation) !== undefined)
      if (tool === undefined) continue
      expect(tool.name).toMatch(/^\w{1,48}$/)
      expect(portabilityFaults(tool.inputSchema)).toEqual([])
      expect(JSON.stringify(tool).length).toBeLessThan(8000)
      expect(tool.annotations.readOnlyHint).toBe(operation.method === "GET")
    }
    expect(operations.filter(exclusionOf)).toHaveLength(14)
    expect(tools.has("get_api_v5_data_files_by_filename")).toBe(false)
  })

  test("each tool sends its own route a request that the document allows", async () => {
    for (const operation of operations.filter((each) => !exclusionOf(each))) {
      const { name, inputSchema } = tools.get(toolName(operation))
      const { query, body } = inputSchema.properties
      const args = {
        ...sample(inputSchema),
        ...(query && { query: sample({ ...query, required: Object.keys(query.properties) }) }),
        ...(body && { body: sample(body) }),
      }
      reply = [200, operation.path === "/publish/bulk" ? [] : {}]
      const result = await call(name, args)
      expect.soft(result.isError, `${name} ${result.content[0].text}`).toBeFalsy()
      expect
        .soft(await checkRequest(document, last()))
        .toEqual({ route: `${operation.method} ${operation.path}`, faults: [] })
    }
  })

  test("monitoring sees no message body, trace or configuration", async () => {
    const namesFor = async (scope) => {
      const key = await app.createKey({ name: scope, role: "member", scopes: [scope] })
      return app.toolNames({ ...all, secret: key.api_secret })
    }
    const monitoring = await namesFor("monitoring")
    expect(monitoring).toEqual(expect.arrayContaining(["get_status", "get_api_v5_clients"]))
    expect(
      monitoring.filter((name) => /mqueue|inflight|message_by|trace|config|auth|^[pd]/.test(name)),
    ).toEqual([])
    expect((await namesFor("publish")).filter((name) => name.startsWith("get_api"))).toHaveLength(4)
  })

  test.each([
    "banned",
    "data_import",
    "connectors_by_id_by_operation",
    "plugins_install",
    "clients_kickout_bulk",
  ])("POST %s is destructive", (name) =>
    expect(tools.get(`post_api_v5_${name}`).annotations.destructiveHint).toBe(true),
  )

  test("bad fields are all named, and nothing is sent", async () => {
    const before = broker.requests.length
    const query = { limt: 1, page: 0, is_superuser: "maybe" }
    const { message } = errorOf(
      await call("get_api_v5_authentication_by_id_users", { id: "..", query, x: 1 }),
    )
    for (const part of ["id: ", 'did you mean "limit"', "query.page", "query.is_superuser", "x: unknown"])
      expect(message).toContain(part)
    expect(await textOf("put_api_v5_authentication_by_id", { id: "order", body: {} })).toContain(
      "would select",
    )
    expect(await textOf("post_api_v5_publish", { body: { topic: "a/#", payload: "" } })).toContain(
      "body.topic",
    )
    const escaped = String.raw`{"password":"\u003credacted by mqdesk\u003e"}`
    expect(await textOf("put_api_v5_connectors_by_id", { id: "a", body: escaped })).toContain("overwrite")
    const file = { name: "a", base64: btoa(redactionMarker) }
    expect(await textOf("post_api_v5_data_files", { body: { filename: file } })).toContain("overwrite")
    expect(broker.requests).toHaveLength(before)
  })

  test("untidy queries are tidied, and pages are small", async () => {
    await call("get_api_v5_clients", {
      query: '{"page":"2","clientid":["a&b","+"],"fields":["clientid","port"]}',
    })
    const query = new URL(last().url, broker.url).searchParams
    expect(Object.fromEntries(query)).toMatchObject({ page: "2", limit: "20", fields: "clientid,port" })
    expect(query.getAll("clientid")).toEqual(["a&b", "+"])
  })

  test("text, files and big integers arrive as given", async () => {
    await call("put_api_v5_configs", { body: "a = 1\n" })
    expect(last().body.toString()).toBe("a = 1\n")
    await call("post_api_v5_data_files", { body: { filename: { name: 'a"\r\n.gz', base64: "/wAN" } } })
    const { body, headers } = last()
    const file = (await new Response(body, { headers }).formData()).get("filename")
    expect([file.name, [...(await file.bytes())]]).toEqual(['a"\r\n.gz', [255, 0, 13]])
    await call("post_api_v5_data_files", { body_base64: body.toString("base64") })
    expect(last().body).toEqual(body)
    const big = '{"unknown":18446744073709551615}'
    reply = [200, big]
    expect(await textOf("put_api_v5_mqtt_retainer", { body: big })).toBe(big)
    expect(last().body.toString()).toBe(big)
  })

  test("replies are redacted, enveloped or capped", async () => {
    reply = [200, [{ password: "hunter2", name: "db" }]]
    expect(JSON.parse(await textOf("get_api_v5_connectors"))).toEqual([
      { password: redactionMarker, name: "db" },
    ])
    reply = [200, 'node { cookie = "hunter2" }', { "content-type": "text/plain" }]
    expect(await textOf("get_api_v5_configs")).toBe(`node { cookie = "${redactionMarker}" }`)
    reply = [200, Buffer.from([255, 0, 13]), { "content-type": "application/zip" }]
    expect(JSON.parse(await textOf("get_api_v5_trace_by_name_download", { name: "t" }))).toEqual({
      content_type: "application/zip",
      base64: "/wAN",
    })
    reply = [200, "x".repeat(1_000_001)]
    expect(errorOf(await call("get_api_v5_configs")).code).toBe("output_too_large")
  })

  test("errors carry the broker's code and no secret, and redirects are not followed", async () => {
    const message = `${basic} ${credentials.secret} #{<<"password">> => <<"hunter2">>}`
    reply = [401, { code: "BAD_API_KEY_OR_SECRET", message }]
    const error = errorOf(await call("get_api_v5_nodes"))
    expect(error).toMatchObject({ code: "BAD_API_KEY_OR_SECRET", retryable: false })
    for (const secret of ["hunter2", credentials.secret, basic.slice(6)])
      expect(error.message).not.toContain(secret)
    reply = [302, "", { location: `${broker.url}/elsewhere` }]
    expect(errorOf(await call("get_api_v5_nodes")).suggestions[0]).toContain("redirects")
    expect(last().url).toBe("/api/v5/nodes")
  })

  test("a publish gives its receipt, and a partly failed bulk says which failed", async () => {
    const body = { topic: "t", payload: "p" }
    reply = [202, { reason_code: 16, message: "no_matching_subscribers" }]
    expect((await call("post_api_v5_publish", { body })).structuredContent).toEqual(reply[1])
    reply = [503, [{ id: "1" }, { reason_code: 131, message: "failed_to_dispatch" }]]
    expect(JSON.parse(await textOf("post_api_v5_publish_bulk", { body: [body, body] }))).toEqual(reply[1])
    reply = [200, "<html>"]
    expect(errorOf(await call("post_api_v5_publish", { body })).code).toBe("backend_error")
  })
})
