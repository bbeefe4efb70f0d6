import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { StoreError } from "./StoreError.ts"

export const AuditRecord = Schema.Struct({
  time: Schema.Int,
  /** `write` only for a write that was let through. */
  access: Schema.Literals(["read", "write"]),
  from: Schema.String,
  key: Schema.String,
  operation: Schema.String,
  result: Schema.String,
  durationMs: Schema.Int,
  address: Schema.NullOr(Schema.String),
  targets: Schema.optionalKey(Schema.Array(Schema.String)),
  /** How many calls it stands for, if more than one. */
  count: Schema.optionalKey(Schema.Int),
  /** Set on a record that was stored before its write ran. A later `Outcome` with this id has the result. */
  id: Schema.optionalKey(Schema.String),
  /** Set on a write's record that was stored among the reads, and again among the writes if it took effect. */
  provisional: Schema.optionalKey(Schema.Literal(true)),
})
export type AuditRecord = typeof AuditRecord.Type

/** A record's id, result and duration in milliseconds. It is a tuple, since every write stores one. */
export const Outcome = Schema.Tuple([Schema.String, Schema.String, Schema.Int])
export type Outcome = typeof Outcome.Type

export type AuditEntry = AuditRecord | Outcome

export const isRecord = (entry: AuditEntry): entry is AuditRecord => !Array.isArray(entry)

/** Each lane has a retention of its own, so that none pushes another's records out. Management has one for each key. */
export type Lane = "read" | "write" | "administrator" | `management:${string}`

/** Entries of one lane, oldest first. A group is stored, and expires, as a unit. */
export type AuditGroup = ReadonlyArray<AuditEntry>

export const maxGroupLength = 500

const parseArray = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Array(Schema.Unknown)))
const decodeEntry = Schema.decodeUnknownOption(Schema.Union([AuditRecord, Outcome]))

/** Gives the entries that can be read, and calls `ifUnreadable` if there are others. */
export const decodeGroup = (text: unknown, ifUnreadable: () => void): AuditGroup => {
  const items = Option.getOrUndefined(parseArray(text))
  const group = (items ?? []).flatMap((item) => Option.toArray(decodeEntry(item)))
  if (group.length !== items?.length) ifUnreadable()
  return group
}

export class AuditStore extends Context.Service<
  AuditStore,
  {
    /** Succeeds once the group is durable. */
    readonly append: (lane: Lane, group: AuditGroup) => Effect.Effect<void, StoreError>
    /** The groups, the last stored first. */
    readonly newestFirst: Stream.Stream<AuditGroup, StoreError>
    /** Starts to drop records as the settings say. Only `serve` calls it, since a command may lack those settings. */
    readonly applyRetention: Effect.Effect<void, StoreError, Scope.Scope>
  }
>()("mqdesk/store/AuditStore") {}
