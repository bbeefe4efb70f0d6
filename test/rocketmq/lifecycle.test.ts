import { channel } from "node:diagnostics_channel"
import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import fc from "fast-check"
import { beforeAll, onTestFinished } from "vitest"
import { Settings } from "../../src/config/Settings.ts"
import { AdminSessions } from "../../src/plugins/rocketmq/AdminSession.ts"
import { overview } from "../../src/plugins/rocketmq/queries/brokers.ts"
import { QueryFacade } from "../../src/plugins/rocketmq/QueryFacade.ts"
import * as remoting from "../../src/plugins/rocketmq/remoting/layer.ts"
import { settingsFor } from "../support/app.ts"
import { describeWithBroker, sharedBroker } from "../support/brokers.ts"
import { cancelAtMoments } from "../support/cancelling.ts"
import { eventually, together } from "../support/effects.ts"
import { appOn, billing, patiently } from "./orders.ts"

describeWithBroker("rocketmq", "sessions on a real cluster", () => {
  let cluster
  beforeAll(async () => {
    cluster = await sharedBroker("orders", "5.x")
  }, 240_000)

  it.live("100 identical concurrent misses open one, and invalidation forces another", () =>
    Effect.gen(function* () {
      let opened = 0
      const counting = Layer.effect(
        AdminSessions,
        Effect.map(AdminSessions, (real) => ({
          open: (name) => Effect.suspend(() => (opened++, real.open(name))),
        })),
      )
      const settings = settingsFor({
        rocketmq: { clusters: { main: cluster.settings }, cache_ttl_ms: 600_000 },
      })
      const services = yield* Layer.build(
        QueryFacade.layer.pipe(
          Layer.provide(counting),
          Layer.provide(remoting.layer),
          Layer.provide(Layer.succeed(Settings, settings)),
        ),
      )
      const facade = Context.get(services, QueryFacade)
      // The facade's own first look at the brokers.
      yield* eventually(() => expect(opened).toBe(1))

      const read = () => Effect.provide(overview.read({ name: "test" }, "main"), services)
      yield* together(Array.from({ length: 100 }, read))
      expect((yield* read()).cacheStatus).toBe("hit")
      expect([opened, facade.cacheMetrics]).toMatchObject([2, { misses: 1, coalesced_waiters: 99, hits: 1 }])
      yield* facade.invalidateCache
      expect([(yield* read()).cacheStatus, opened]).toEqual(["miss", 3])
    }),
  )

  it("1,000 calls cancelled at seeded moments leave no socket or fiber", async () => {
    const app = await appOn(cluster)
    onTestFinished(app.stop)
    const headers = { "mcp-session-id": await app.openSession() }
    const ports = new Set(
      [cluster.nameserver, ...cluster.brokers.map((broker) => broker.address)].map((address) =>
        Number(address.split(":")[1]),
      ),
    )
    const sockets = []
    const watch = ({ socket }) => sockets.push(socket)
    channel("net.client.socket").subscribe(watch)
    onTestFinished(() => void channel("net.client.socket").unsubscribe(watch))
    await app.data("get_cluster_overview")
    const idleFibers = app.fiberCount()

    const calls = [
      ["get_consumer_lag", billing],
      ["get_cluster_overview"],
      ["list_consumer_groups"],
      ["describe_topic", { topic: "orders" }],
      ["diagnose_consumer_lag", billing],
    ]
    const moments = fc.sample(
      fc.tuple(
        fc.constantFrom(...calls.map(([name, args]) => [`rocketmq_${name}`, { cluster: "main", ...args }])),
        fc.nat(15),
        fc.boolean(),
      ),
      {
        seed: 9876,
        numRuns: 1000,
      },
    )
    const cutShort = await cancelAtMoments(app, moments, headers, 8)

    expect(cutShort).toBeGreaterThan(100)
    expect(sockets.length).toBeGreaterThan(100)
    await expect
      .poll(
        () =>
          sockets.filter((socket) => !socket.destroyed && (socket.connecting || ports.has(socket.remotePort)))
            .length,
        patiently,
      )
      .toBe(0)
    await expect.poll(app.fiberCount, patiently).toBeLessThanOrEqual(idleFibers)
  }, 120_000)
})
