import { Agent, request } from "node:http"
import { connect } from "node:net"
import fc from "fast-check"
import { afterAll, beforeAll, expect, inject, it } from "vitest"
import { freePort } from "../../scripts/support/ports.ts"
import { protocolVersions } from "../../src/config/Settings.ts"
import { startApp } from "../support/app.ts"
import { describeWithBroker, startNats } from "../support/brokers.ts"
import {
  anyParams,
  damaged,
  envelope,
  fill,
  headerNames,
  headerText,
  methods,
  mostly,
  near,
  oneOf,
  ping,
  promptArguments,
  query,
  rpc,
  someOf,
  text,
  toolCall,
  urlText,
  verb,
} from "./malformedSupport.ts"

const agent = new Agent({ keepAlive: true })
let app, nats, port, tools, prompts, templates, routes

beforeAll(async () => {
  const clusters = { main: { nameservers: `127.0.0.1:${await freePort()}` } }
  if (inject("missingBrokers").nats === undefined) nats = await startNats()
  app = await startApp({
    settings: { rocketmq: { clusters, change_planning: true }, ...(nats && { nats: { url: nats.url } }) },
  })
  port = Number(new URL(app.url).port)
  const list = async (method) => (await app.rpc(method, {}, { query: "?toolsets=all" })).result
  tools = (await list("tools/list")).tools
  prompts = (await list("prompts/list")).prompts
  templates = (await list("resources/templates/list")).resourceTemplates.map((each) => each.uriTemplate)
  const { paths } = await (await fetch(new URL("/api-docs/swagger.json", app.url))).json()
  routes = Object.entries(paths).flatMap(([path, operations]) =>
    Object.keys(operations).map((method) => [method, `/api/v5${path}`]),
  )
})

afterAll(async () => {
  agent.destroy()
  await app.stop()
  await nats?.stop()
})

describeWithBroker("nats", "malformed calls to NATS", () => {
  it("are among the tool arguments, and reach a real server", async () => {
    expect(tools.map(({ name }) => name)).toEqual(expect.arrayContaining(["nats_publish", "nats_kv_read"]))
    expect((await app.callTool("nats_list_streams", {})).isError).toBeFalsy()
  })
})

const send = ({ method = "POST", path = "/mcp?toolsets=all", headers, body = "" }) =>
  new Promise((resolve, reject) => {
    const usual = {
      authorization: `Bearer ${app.secret}`,
      "content-type": "application/json",
      "content-length": Buffer.byteLength(body),
      accept: "application/json, text/event-stream",
    }
    request(
      {
        host: "127.0.0.1",
        port,
        agent,
        method,
        path,
        setHost: false,
        headers: { host: "localhost", ...usual, ...headers },
      },
      (response) =>
        response
          .toArray()
          .then((chunks) => resolve({ status: response.statusCode, reply: chunks.join("") }), reject),
    )
      .on("error", reject)
      .end(body)
  })

const sendBytes = async ({ bytes }) => {
  const reply = (await connect(port, "127.0.0.1").end(bytes).toArray()).join("")
  return { status: Number(reply.split(" ")[1] ?? 0), reply }
}

// Each kind's count is shared equally among its generators. The counts add up to 10,000.
const kinds = [
  [
    "HTTP framing",
    300,
    () => [
      damaged(
        `POST /mcp HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n`,
      ).map((bytes) => ({ bytes })),
    ],
  ],
  ["body bytes", 700, () => [fc.record({ body: fc.oneof(damaged(ping), fc.uint8Array()) })]],
  [
    "envelopes",
    1000,
    () =>
      protocolVersions.map((version) =>
        fc
          .oneof(envelope, fc.array(mostly(envelope), { maxLength: 3 }))
          .map((body) => ({ headers: { "mcp-protocol-version": version }, body: JSON.stringify(body) })),
      ),
  ],
  ["parameters", 800, () => methods.map((method) => rpc(method, anyParams))],
  [
    "headers",
    800,
    () => [fc.record({ method: verb, headers: someOf(headerNames, headerText), body: fc.constant(ping) })],
  ],
  [
    "URLs",
    600,
    () =>
      ["/mcp", "/mcp/{x}", "/{x}", "//{x}", "/api/v5/{x}/{x}", "/metrics"].map((path) =>
        fc.record({
          method: verb,
          path: fc
            .tuple(fill(path, urlText), query(["toolsets", "tools", "read_only", "auto", "%", "__proto__"]))
            .map((parts) => parts.join("")),
          body: fc.constant(ping),
        }),
      ),
  ],
  ["tool arguments", 3500, () => tools.map(toolCall)],
  [
    "resources",
    400,
    () =>
      templates.map((template) =>
        rpc(
          "resources/read",
          fc.record({ uri: mostly(fill(template, fc.oneof(text, fc.constant("main")))) }),
        ),
      ),
  ],
  [
    "prompts",
    200,
    () =>
      prompts.map((prompt) =>
        rpc(
          "prompts/get",
          fc.record({ name: oneOf([prompt.name]), arguments: near(promptArguments(prompt)) }),
        ),
      ),
  ],
  [
    "completion",
    400,
    () => [
      rpc(
        "completion/complete",
        fc.record({
          ref: oneOf([
            ...prompts.map(({ name }) => ({ type: "ref/prompt", name })),
            ...templates.map((uri) => ({ type: "ref/resource", uri })),
          ]),
          argument: mostly(
            fc.record({
              name: fc.oneof(text, oneOf(["cluster", "topic", "consumer_group", "broker_name"])),
              value: mostly(text),
            }),
          ),
          context: mostly(fc.record({ arguments: fc.record({ cluster: oneOf(["main"]) }) })),
        }),
      ),
    ],
  ],
  [
    "/api/v5",
    1300,
    () => {
      const bodies = tools
        .flatMap(({ inputSchema }) => inputSchema.properties?.body ?? [])
        .map((schema) => near(schema))
      const keys = tools.flatMap(({ inputSchema }) =>
        Object.keys(inputSchema.properties?.query?.properties ?? {}),
      )
      const body = fc.oneof(
        fc.constant(""),
        text,
        fc.oneof(...bodies).map((value) => JSON.stringify(value)),
      )
      return routes.map(([method, path]) =>
        fc.record({
          method: fc.constant(method),
          path: fc.tuple(fill(path, urlText), query(keys)).map((parts) => parts.join("")),
          body: method === "get" ? fc.constant("") : body,
        }),
      )
    },
  ],
]

// JSON-RPC has no code for a broker that is down, so -32603 is right when its data names that cause.
const isInternalError = (reply) =>
  /internal_error/i.test(reply) ||
  (reply.includes('"code":-32603') &&
    !/"data":\{"code":"(backend_error|resource_backend_unavailable)"/.test(reply))

it.each(kinds)(
  "survives malformed %s (%i requests)",
  { timeout: 120_000 },
  async (kind, count, generatorsOf) => {
    const generators = generatorsOf()
    const requests = generators.flatMap((generator, index) =>
      fc.sample(generator, { seed: index + 1, numRuns: Math.floor((count + index) / generators.length) }),
    )
    expect(requests).toHaveLength(count)
    const faults = []
    const statuses = new Set()
    for (const each of requests) {
      const { status, reply } = await (each.bytes ? sendBytes(each) : send(each)).catch((error) => ({
        status: 599,
        reply: String(error),
      }))
      statuses.add(status)
      if (status >= 500 || isInternalError(reply))
        faults.push(`${status} ${reply.slice(0, 200)} <- ${JSON.stringify(each).slice(0, 500)}`)
    }
    // Requests that all miss the routes would prove nothing.
    expect(statuses).toContain(kind === "HTTP framing" ? 400 : 200)
    expect(faults.slice(0, 8)).toEqual([])
    expect((await app.callTool("list_toolsets", {})).isError).toBeFalsy()
  },
)
