// State that a plugin keeps in tables or streams of its own, in whichever store the service uses.
import type { DatabaseSync } from "node:sqlite"
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Stream from "effect/Stream"
import type { StartupError } from "../lib/StartupError.ts"
import type { Bucket, JetStream, Settings, Sqlite, StoreError } from "./core.ts"

/** The two stores of `mqdesk migrate`, each with the plugin's own services built on it. */
export interface Migration<Stored> {
  readonly folder: Context.Context<Sqlite | Stored>
  readonly store: Context.Context<JetStream | Stored>
  /** Records what has been copied. It is in the store, so that what is deleted there later stays deleted. */
  readonly ledger: Bucket<"publishing" | "done">
}

export interface Tally {
  readonly what: string
  readonly copied: number
  readonly skipped: number
}

export interface Copied {
  readonly tallies: ReadonlyArray<Tally>
  /** What the operator must know, such as why something was not copied. */
  readonly notes: ReadonlyArray<string>
}

/** One item for each stored record: undefined if it can be read. Neither text may quote the record. */
export type Examined = Stream.Stream<
  { readonly record: string; readonly fix: string } | undefined,
  StoreError
>

export interface State<Stored> {
  /** SQL scripts, each run once and in order before `sqlite` is built. A released one never changes. */
  readonly migrations: ReadonlyArray<string>
  readonly sqlite: Layer.Layer<Stored, StoreError | StartupError, Sqlite | Settings>
  readonly jetstream: Layer.Layer<Stored, StoreError | StartupError, JetStream | Settings>
  /** Copies what JetStream lacks from the data folder. It must be safe to run again. */
  readonly copy: (migration: Migration<Stored>) => Effect.Effect<Copied, { readonly message: string }>
  /** Reads its records for `doctor`, and changes nothing. Its tables or streams may not exist yet. */
  readonly examine?: (store: { readonly database: DatabaseSync } | JetStream["Service"]) => Examined
}
