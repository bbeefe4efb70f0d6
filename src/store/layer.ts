// Chooses where the state is: in the data folder, or with `--store` in JetStream.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "../config/Settings.ts"
import { StartupError } from "../lib/StartupError.ts"
import { lazy, type Plugin } from "../toolkit/Plugin.ts"
import type { AuditStore } from "./AuditStore.ts"
import type { Buckets } from "./Buckets.ts"
import type { Capacity } from "./Capacity.ts"
import { Replicas } from "./Replicas.ts"
import * as journaledAudit from "./sqlite/audit/journaled.ts"
import * as sqliteAudit from "./sqlite/audit/table.ts"
import * as sqliteBuckets from "./sqlite/buckets.ts"
import * as sqliteCapacity from "./sqlite/capacity.ts"
import { migratePlugin } from "./sqlite/migrations.ts"
import * as shrink from "./sqlite/shrink.ts"
import { lockDataFolder, refuseOlderService, Sqlite } from "./sqlite/Sqlite.ts"
import { StoreError } from "./StoreError.ts"
import { watchSpace } from "./watchSpace.ts"

type Plugins = ReadonlyArray<Plugin>
type Store = Layer.Layer<Buckets | Capacity | AuditStore | Replicas, StartupError | StoreError, Settings>

const migrated = (plugin: string, steps: ReadonlyArray<string>) =>
  Effect.gen(function* () {
    const { database } = yield* Sqlite
    const { data_dir } = yield* Settings
    yield* Effect.mapError(
      Effect.try(() => migratePlugin(database, plugin, steps)),
      ({ cause }) =>
        new StartupError({
          message: `cannot migrate the tables of the plugin ${plugin} in ${data_dir}: ${StoreError.from(cause).message}`,
        }),
    )
  })

const tablesOf = ({ name, state }: Plugin) =>
  state ? Layer.provide(state.sqlite, Layer.effectDiscard(migrated(name, state.migrations))) : []

export const inSqlite = (plugins: Plugins, audit = sqliteAudit.layer) =>
  Layer.mergeAll(sqliteBuckets.layer, audit, Replicas.layerAlone, ...plugins.flatMap(tablesOf)).pipe(
    Layer.provideMerge(sqliteCapacity.layer),
    Layer.provideMerge(Sqlite.layer),
  )

export const inJetStream = (plugins: Plugins) =>
  Layer.mergeAll(Layer.empty, ...plugins.flatMap(({ state }) => state?.jetstream ?? [])).pipe(
    Layer.provideMerge(lazy(async () => (await import("./jetstream/layer.ts")).layer)),
  )

const choosing = (local: Store, shared: Store): Store =>
  Layer.unwrap(Effect.map(Settings, ({ store }): Store => (store.url === undefined ? local : shared)))

/** For a command that may run beside the service. */
export const forCommand = (plugins: Plugins) =>
  choosing(Layer.provide(inSqlite(plugins), refuseOlderService), inJetStream(plugins))

/** A command may have other settings than the service, so it leaves the number of copies alone. */
const copies = lazy(async () => Layer.effectDiscard((await import("./jetstream/copies.ts")).applyReplicas))
const spare = lazy(async () => (await import("./jetstream/spare.ts")).keepSpare)

export const forService = (plugins: Plugins) =>
  Layer.provideMerge(
    watchSpace,
    choosing(
      shrink.layer.pipe(
        Layer.provideMerge(inSqlite(plugins, journaledAudit.layer)),
        Layer.provide(lockDataFolder),
      ),
      spare.pipe(Layer.provideMerge(copies), Layer.provideMerge(inJetStream(plugins))),
    ),
  )
