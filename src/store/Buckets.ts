import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { StoreError } from "./StoreError.ts"
import type { Report } from "./unreadable.ts"

export interface Entry<A> {
  readonly key: string
  readonly value: A
  readonly revision: number
}

export interface Changes<A> {
  /** Where to go on from. */
  readonly revision: number
  readonly entries: ReadonlyArray<Entry<A>>
  /** Undefined if the store no longer knows. Then `entries` is the whole bucket. */
  readonly removed: ReadonlyArray<string> | undefined
}

/** A small table of JSON values. A write is durable when it succeeds. */
export interface Bucket<A> {
  readonly get: (key: string) => Effect.Effect<Entry<A> | undefined, StoreError>
  readonly entries: Effect.Effect<ReadonlyArray<Entry<A>>, StoreError>
  readonly put: (key: string, value: A) => Effect.Effect<void, StoreError>
  /** Writes only if there is no entry, and says whether it did. */
  readonly create: (key: string, value: A) => Effect.Effect<boolean, StoreError>
  /** Writes only over that revision, and says whether it did. */
  readonly update: (key: string, value: A, expected: number) => Effect.Effect<boolean, StoreError>
  /** Says whether there was an entry to remove. With `expected`, removes only that revision. */
  readonly remove: (key: string, expected?: number) => Effect.Effect<boolean, StoreError>
  /** What was written and removed after a revision (0 for everything). The end of a lifetime isn't reported. */
  readonly changesAfter: (revision: number) => Effect.Effect<Changes<A>, StoreError>
  /** Rises with every change, whichever process makes it. */
  readonly revision: Effect.Effect<number, StoreError>
}

export interface BucketOptions<A = never> {
  /** Entries are forgotten this long after they were written. */
  readonly lifetime?: Duration.Input
  /**
   * Stands in for an entry that can't be read, such as a rule that denies everything. Without it, such an
   * entry reads as absent, and `create` replaces it. Give it wherever absence would widen access.
   */
  readonly ifUnreadable?: (key: string) => A
}

export class Buckets extends Context.Service<
  Buckets,
  {
    readonly open: <A>(
      name: string,
      schema: Schema.Codec<A, unknown>,
      options?: BucketOptions<NoInfer<A>>,
    ) => Effect.Effect<Bucket<A>, StoreError>
  }
>()("mqdesk/store/Buckets") {}

/** A bucket's values are stored as JSON text. Both functions throw on a value that breaks the schema. */
export const textCodec = <A>(schema: Schema.Codec<A, unknown>) => {
  const codec = Schema.fromJsonString(Schema.toCodecJson(schema))
  return { decode: Schema.decodeUnknownSync(codec), encode: Schema.encodeSync(codec) }
}

/** Reads an entry's text. Gives undefined for one that can't be read and has no stand-in. */
export const entryReader = <A>(
  bucket: string,
  schema: Schema.Codec<A, unknown>,
  { ifUnreadable }: BucketOptions<A>,
  report: Report,
) => {
  const { decode } = textCodec(schema)
  return (key: string, text: unknown): { readonly value: A } | undefined => {
    try {
      return { value: decode(text) }
    } catch {
      report({ bucket, key })
      return ifUnreadable && { value: ifUnreadable(key) }
    }
  }
}
