import { randomBytes } from "node:crypto"
import { rmSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Schema } from "effect"
import { onTestFinished } from "vitest"
import { copyFolder } from "../../src/cli/migrate/copyFolder.ts"
import { builtIn, withBuiltIn } from "../../src/cli/plugins.ts"
import { Buckets, JetStream, Plugin, Settings } from "../../src/index.ts"
import { inJetStream } from "../../src/store/layer.ts"
import { settingsFor, startApp, tempFolder } from "../support/app.ts"
import { describeWithBroker, sharedBroker } from "../support/brokers.ts"

const shop = Plugin.make({
  name: "shop",
  buckets: { baskets: { schema: async () => Schema.Int, lifetime: "1 hour" } },
  state: {
    migrations: ["CREATE TABLE shop (n)"],
    sqlite: Layer.empty,
    jetstream: Layer.empty,
    copy: () => Effect.succeed({ tallies: [], notes: [] }),
  },
  serveLayer: Layer.effectDiscard(
    Effect.flatMap(
      Buckets.use(({ open }) => open("baskets", Schema.Int)),
      (baskets) => baskets.put("ada", 1),
    ),
  ),
})

describeWithBroker("nats", "migrating an outside plugin's state", () => {
  it.live("names what a program without the plugin leaves behind, and keeps a bucket's lifetime", () =>
    Effect.gen(function* () {
      const data_dir = tempFolder()
      onTestFinished(() => rmSync(data_dir, { recursive: true }))
      yield* Effect.promise(async () => (await startApp({ layer: shop, settings: { data_dir } })).stop())
      const { url } = yield* Effect.promise(() => sharedBroker("jetStream"))
      const store = { url, namespace: `test${randomBytes(6).toString("hex")}` }
      const withSettings = Effect.provideService(Settings, settingsFor({ data_dir, store }))

      expect((yield* withSettings(copyFolder(builtIn))).notes).toEqual([
        expect.stringContaining("the bucket baskets"),
        expect.stringContaining("the tables of shop"),
      ])
      const { tallies, notes } = yield* withSettings(copyFolder(withBuiltIn([shop])))
      expect(notes).toEqual([])
      expect(tallies).toContainEqual({ what: "baskets", copied: 1, skipped: 0 })
      const { manager, nameOf } = Context.get(yield* withSettings(Layer.build(inJetStream([]))), JetStream)
      const { config } = yield* Effect.promise(() => manager.streams.info(`KV_${nameOf("baskets")}`))
      expect(config.max_age).toBe(3600e9)
    }),
  )
})
