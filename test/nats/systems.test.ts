import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { jetstreamManager } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest"
import { errorOf, startApp } from "../support/app.ts"
import { describeWithBroker, startNats } from "../support/brokers.ts"
import { main } from "../support/process.ts"
import { toolsOf } from "./support.ts"

/** Each stream gets one message, and the consumers named. */
const startWithStreams = async (streams) => {
  const server = await startNats()
  const client = await connect({ servers: server.url })
  const manager = await jetstreamManager(client)
  for (const [name, consumers] of Object.entries(streams)) {
    await manager.streams.add({ name, subjects: [`${name}.>`] })
    for (const durable_name of consumers)
      await manager.consumers.add(name, { durable_name, ack_policy: "explicit" })
    await manager.jetstream().publish(`${name}.new`, "x")
  }
  await client.close()
  return server
}

describeWithBroker("nats", "several NATS systems", () => {
  let prod, staging
  beforeAll(async () => {
    prod = await startWithStreams({ orders: ["billing", "audit"], mail: ["billing"], quiet: [] })
    staging = await startWithStreams({ trial: ["tester"] })
  })
  afterAll(() => Promise.all([prod.stop(), staging.stop()]))

  const start = async (nats) => {
    const app = await startApp({ settings: { nats } })
    onTestFinished(app.stop)
    return { ...app, ...toolsOf(app) }
  }
  const named = () => ({ clusters: { prod: { url: prod.url }, staging: { url: staging.url } } })
  const namesIn = ({ items }) => items.map(({ name }) => name)

  it("sends each call to the system that it names, and guesses none", async () => {
    const app = await start(named())
    expect(namesIn(await app.ok("list_streams", { cluster: "prod" }))).toEqual(["mail", "orders", "quiet"])
    expect(namesIn(await app.ok("list_streams", { cluster: "staging" }))).toEqual(["trial"])
    expect((await app.ok("publish", { cluster: "staging", subject: "orders.new" })).stored).toBe(false)
    expect((await app.ok("publish", { cluster: "prod", subject: "quiet.new" })).stored).toBe(true)
    for (const args of [{}, { cluster: "prdo" }])
      expect((await app.refused("publish", { ...args, subject: "a" })).suggestions).toEqual([
        "This key's clusters: prod, staging.",
      ])
  })

  it("checks the health of each, with next calls that work as given", async () => {
    const app = await start(named())
    const { problems } = (await app.callTool("check_health", { broker: "nats" })).structuredContent
    expect(problems.map(({ cluster }) => cluster).toSorted()).toEqual(["prod", "prod", "prod", "staging"])
    const { next } = problems.find(({ cluster }) => cluster === "staging")
    const { target, root_causes } = (await app.callTool(next.tool, next.arguments)).structuredContent
    expect([target.cluster, root_causes[0].code]).toEqual(["staging", "nobody_pulling"])
  })

  it("keeps a key to its clusters, and leaves the unnamed system to one whose list has only bare names", async () => {
    const app = await start({ url: prod.url, clusters: { staging: { url: staging.url } } })
    const reachedBy = async (name, clusters) => {
      const { api_secret: secret } = await app.createKey({ name, clusters })
      const list = (cluster) => app.callTool("nats_list_streams", { cluster }, { secret })
      const results = await Promise.all([undefined, "staging"].map(list))
      const { problems } = (await app.callTool("check_health", {}, { secret })).structuredContent
      return [
        ...results.map((result) => (result.isError ? errorOf(result).code : "ok")),
        ...new Set(problems.map(({ cluster }) => cluster)),
      ]
    }
    expect(await reachedBy("testers", ["nats:staging"])).toEqual(["permission_denied", "ok", "staging"])
    expect(await reachedBy("rocket", ["main"])).toEqual(["ok", "permission_denied", "default"])
    for (const clusters of [["kafka:main"], ["rocketmq:main"], ["main", "rabbitmq:main"]])
      expect(await reachedBy(clusters.join("-").replace(":", "-"), clusters)).toEqual([
        "permission_denied",
        "permission_denied",
      ])
    expect(await reachedBy("both", ["kafka:main", "nats:default"])).toEqual([
      "ok",
      "permission_denied",
      "default",
    ])
  })

  it("lists the consumers of all streams, in pages, and to a confined key only its own", async () => {
    const app = await start({ url: prod.url })
    const rowsOf = ({ items }) => items.map(({ stream, name, pending }) => `${stream} ${name} ${pending}`)
    const first = await app.ok("list_consumers", { limit: 2 })
    const rest = await app.ok("list_consumers", { limit: 2, cursor: first.next_cursor })
    expect([...rowsOf(first), ...rowsOf(rest)]).toEqual([
      "mail billing 1",
      "orders audit 1",
      "orders billing 1",
    ])
    expect(namesIn(await app.ok("list_consumers", { filter: "ORDER" }))).toEqual(["audit", "billing"])
    const { api_secret: secret } = await app.createKey({ name: "mail", allow: ["nats:mail.>"] })
    expect(rowsOf((await app.callTool("nats_list_consumers", {}, { secret })).structuredContent)).toEqual([
      "mail billing 1",
    ])
  })

  it("takes --nats with and without a name", async () => {
    const client = new Client({ name: "test", version: "1" })
    const args = [main, "stdio", "--nats", `staging=${staging.url}`, "--nats", prod.url]
    await client.connect(new StdioClientTransport({ command: process.execPath, args, stderr: "ignore" }))
    onTestFinished(() => client.close())
    const count = async (input) =>
      (await client.callTool({ name: "nats_list_streams", arguments: input })).structuredContent.count
    expect([await count({}), await count({ cluster: "staging" })]).toEqual([3, 1])
  })

  it("refuses a login in [nats] that no system would use", async () => {
    await expect(start({ ...named(), token: "secret" })).rejects.toThrow(
      "nats.token applies only to nats.url",
    )
  })
})
