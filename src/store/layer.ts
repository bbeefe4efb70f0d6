import * as Layer from "effect/Layer"
import { AuditStore } from "./AuditStore.ts"
import { Buckets } from "./Buckets.ts"
import { lockDataFolder, Sqlite } from "./Sqlite.ts"

/** The state, for a command that may run beside the service. */
export const forCommand = Layer.provideMerge(
  Layer.merge(Buckets.layerSqlite, AuditStore.layerSqlite),
  Sqlite.layer,
)

export const forService = Layer.provide(forCommand, lockDataFolder)
