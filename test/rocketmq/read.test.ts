import { afterAll, beforeAll, expect, it, vi } from "vitest"
import { errorOf } from "../support/app.ts"
import { describeWithBroker, sharedBroker } from "../support/brokers.ts"
import { appOn, billing, patiently } from "./orders.ts"

for (const variant of ["5.x", "4.9", "5.x with ACL and TLS"]) {
  describeWithBroker("rocketmq", `the read tools on ${variant}`, () => {
    let app
    beforeAll(async () => {
      app = await appOn(await sharedBroker("orders", variant))
      await vi.waitUntil(
        async () => (await app.data("get_consumer_lag", billing)).total_lag === 30,
        patiently,
      )
      // A 4.9 broker fails its runtime request until it has sampled its rates once.
      await vi.waitUntil(
        async () => (await app.call("get_cluster_overview")).structuredContent?.partial === false,
        patiently,
      )
    }, 240_000)
    afterAll(() => app?.stop())

    it("answer the official client within their schemas, with links that replay and no address", async () => {
      const client = await app.connect()
      await client.listTools()
      const calls = {
        get_cluster_overview: {},
        list_topics: {},
        describe_topic: { topic: "orders" },
        get_topic_route: { topic: "orders" },
        list_consumer_groups: {},
        get_consumer_lag: billing,
        describe_broker: { broker_name: "broker-a" },
      }
      for (const [name, args] of Object.entries(calls)) {
        const result = await client.callTool({
          name: `rocketmq_${name}`,
          arguments: { cluster: "main", ...args },
        })
        expect(
          result.content.map((block) => block.type),
          result.content[0].text,
        ).toEqual(["text", "text", "resource_link"])
        expect(result.structuredContent).toMatchObject({
          schema_version: "rocketmq-mcp.v2",
          cluster: "main",
          cache_status: "bypass",
          partial: false,
        })
        const { contents } = await client.readResource({ uri: result.content[2].uri })
        expect(JSON.parse(contents[0].text)).toMatchObject({
          source: "live",
          partial: false,
          resource: result.content[2].uri,
        })
        expect(JSON.stringify([result, contents])).not.toMatch(/127\.0\.0\.1|"1970-/)
      }
    })

    it("describe the cluster, with counts that match the lists", async () => {
      const overview = await app.data("get_cluster_overview")
      const broker = {
        broker_id: 0,
        broker_active: true,
        version: expect.stringMatching(/^V[45]_/),
        space: expect.stringMatching(/^0\.\d{4}$/),
      }
      expect(overview.brokers).toMatchObject([
        { broker_name: "broker-a", ...broker },
        { broker_name: "broker-b", ...broker },
      ])
      expect(overview.topic_count).toBe((await app.data("list_topics")).total_count)
      expect((await app.data("list_topics", { filter: " ORD " })).items).toMatchObject([
        { topic: "orders", consumer_group: "billing", system: false },
      ])
      expect(await app.data("describe_topic", { topic: "orders" })).toMatchObject({
        broker_names: ["broker-a", "broker-b"],
        read_queue_count: 4,
        stored_messages: 40,
        consumer_groups: ["billing"],
      })
    })

    it("list and measure a group that has no retry topic", async () => {
      expect((await app.data("list_consumer_groups", { filter: "billing" })).items).toMatchObject([
        { group: "billing", client_count: 0, diff_total: 30, topics: ["orders"] },
      ])
      const { items } = await app.data("get_consumer_lag", billing)
      expect(items.map((row) => row.lag)).toEqual([7, 10, 5, 8])
      expect(items.map((row) => row.last_observed_at === null)).toEqual([false, true, false, false])
    })

    it.each([
      ["get_consumer_lag", { ...billing, topic: "order" }, '"orders"'],
      ["get_consumer_lag", { ...billing, consumer_group: "biling" }, '"billing"'],
      ["describe_topic", { topic: "Orders" }, '"orders"'],
      ["describe_broker", { broker_name: "brokera" }, '"broker-a"'],
    ])("%s refuses %j with a near name, and creates nothing", async (name, args, near) => {
      expect(errorOf(await app.call(name, args))).toMatchObject({
        schema_version: "rocketmq-mcp.v2",
        code: "invalid_arguments",
        message: expect.stringContaining(`did you mean ${near}`),
      })
      expect((await app.data("list_consumer_groups", { filter: "biling" })).items).toEqual([])
    })
  })
}
