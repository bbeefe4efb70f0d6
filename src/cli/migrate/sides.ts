import type * as Context from "effect/Context"
import type { MailStore } from "../../plugins/mailbox/store/MailStore.ts"
import type { AuditStore } from "../../store/AuditStore.ts"
import type { Bucket, Buckets } from "../../store/Buckets.ts"
import type { Sqlite } from "../../store/Sqlite.ts"

export interface Sides {
  readonly folder: Context.Context<Sqlite | Buckets | MailStore>
  readonly store: Context.Context<Buckets | AuditStore | MailStore>
  /** Kept in the store, so that what is deleted there after it was copied stays deleted. */
  readonly ledger: Bucket<"publishing" | "done">
}

export interface Tally {
  readonly what: string
  readonly copied: number
  readonly skipped: number
}
