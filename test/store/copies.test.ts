import { expect, it, onTestFinished } from "vitest"
import { startApp } from "../support/app.ts"
import { describeWithBroker, startNatsCluster } from "../support/brokers.ts"
import { runCli } from "../support/process.ts"
import { listStreams } from "./replicaSupport.ts"

describeWithBroker("nats", "store.replicas", () => {
  it("reaches every stream of its namespace, and only through serve", { timeout: 90_000 }, async () => {
    const { url, stop } = await startNatsCluster()
    onTestFinished(stop)
    const run = async (store, more) =>
      (await startApp({ settings: { store: { url, ...store }, ...more } })).stop()
    const oauth = { issuer: "http://127.0.0.1:1", resource: "http://127.0.0.1:1/mcp" }
    await Promise.all([run({ replicas: 1 }, { oauth }), run({ replicas: 1, namespace: "main-2" })])
    await run({ replicas: 3 })
    const env = { MQDESK_STORE__URL: url, MQDESK_STORE__REPLICAS: "1" }
    for (const command of ["keys create ada", "mailboxes list"])
      expect((await runCli(command.split(" "), { env })).code).toBe(0)
    const streams = (await listStreams(url)).map(({ config }) => config)
    expect(streams.map(({ name }) => name)).toContainEqual(expect.stringContaining("oauth_issuers"))
    expect(
      streams.filter(({ name, num_replicas }) => num_replicas !== (name.includes("main-2") ? 1 : 3)),
    ).toEqual([])
  })
})
