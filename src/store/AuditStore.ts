import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import type { StoreError } from "./StoreError.ts"

export const AuditRecord = Schema.Struct({
  time: Schema.Int,
  /** `write` only for a write that ran. */
  access: Schema.Literals(["read", "write"]),
  from: Schema.Literals(["mcp", "rest_api", "cli", "mq9"]),
  key: Schema.String,
  operation: Schema.String,
  result: Schema.String,
  durationMs: Schema.Int,
  address: Schema.NullOr(Schema.String),
})
export type AuditRecord = typeof AuditRecord.Type

/** Records that share an `access`, oldest first. A group is stored, and expires, as a unit. */
export type AuditGroup = readonly [AuditRecord, ...Array<AuditRecord>]

export const decodeGroup = Schema.decodeUnknownSync(Schema.fromJsonString(Schema.Array(AuditRecord)))

export class AuditStore extends Context.Service<
  AuditStore,
  {
    /** Succeeds once the group is durable. */
    readonly append: (group: AuditGroup) => Effect.Effect<void, StoreError>
    /** The groups, the last stored first. */
    readonly newestFirst: Stream.Stream<ReadonlyArray<AuditRecord>, StoreError>
  }
>()("mqdesk/store/AuditStore") {}
