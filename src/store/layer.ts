// Chooses where the state is: in the data folder, or with `--store` in JetStream.
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Settings } from "../config/Settings.ts"
import type { MailStore } from "../plugins/mailbox/store/MailStore.ts"
import { layerSqlite } from "../plugins/mailbox/store/sqlite.ts"
import type { StartupError } from "../lib/StartupError.ts"
import { AuditStore } from "./AuditStore.ts"
import { Buckets } from "./Buckets.ts"
import { Replicas } from "./Replicas.ts"
import { lockDataFolder, Sqlite } from "./Sqlite.ts"
import type { StoreError } from "./StoreError.ts"

type State = Layer.Layer<Buckets | AuditStore | MailStore | Replicas, StartupError | StoreError, Settings>

export const inSqlite = Layer.provideMerge(
  Layer.mergeAll(Buckets.layerSqlite, AuditStore.layerSqlite, layerSqlite, Replicas.layerAlone),
  Sqlite.layer,
)

export const inJetStream: State = Layer.unwrap(
  Effect.promise(async () =>
    Layer.provideMerge(
      (await import("../plugins/mailbox/store/jetstream/layer.ts")).layerJetStream,
      (await import("./jetstream/layer.ts")).layer,
    ),
  ),
)

const choosing = (local: State): State =>
  Layer.unwrap(Effect.map(Settings, ({ store }) => (store.url === undefined ? local : inJetStream)))

/** For a command that may run beside the service. */
export const forCommand = choosing(inSqlite)

export const forService = choosing(Layer.provide(inSqlite, lockDataFolder))
