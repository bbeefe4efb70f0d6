import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { AuditRecord } from "../../store/AuditStore.ts"
import type { StoreError } from "../../store/StoreError.ts"

/** What is known of a call before it runs. */
export interface Intent extends Pick<AuditRecord, "time" | "from" | "key" | "operation" | "address"> {
  readonly targets?: AuditRecord["targets"] | undefined
}

/** The result of a write that has not ended. */
export const running = "running"

/** The result of a write whose outcome is not stored: its process stopped first, or it is running in another one. */
export const outcomeUnknown = "outcome_unknown"

/** Each kind is kept apart from the others, and management for each key. */
export type WriteKind = "management" | "administrator" | "write"

export interface Write {
  /** Succeeds once the record is durable. The write must not run before that. */
  readonly stored: Effect.Effect<void, StoreError>
  /** Gives the record its outcome, which is durable within a second. */
  readonly end: (result: string, durationMs: number) => Effect.Effect<void>
}

export class AuditLog extends Context.Service<
  AuditLog,
  {
    /** Records a read or a refusal, which is durable within a second. */
    readonly record: (intent: Intent, result: string, durationMs: number) => void
    /** Records a write ahead of it. */
    readonly begin: (intent: Intent, kind: WriteKind) => Write
    /** The stored records with their outcomes, the last stored first. */
    readonly newestFirst: Stream.Stream<AuditRecord, StoreError>
  }
>()("mqdesk/access/AuditLog") {}
