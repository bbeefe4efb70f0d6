import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { Buckets, type StoreError } from "../../../toolkit/core.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"

/** A bucket with a copy in memory, since the broker's hooks can't wait. A change shows once it is on disk. */
export interface Table<A> {
  readonly rows: ReadonlyMap<string, A>
  readonly put: (key: string, value: A) => Effect.Effect<void, ToolError>
  /** Says whether there was a row. */
  readonly remove: (key: string) => Effect.Effect<boolean, ToolError>
  readonly removeAll: (keys: Iterable<string>) => Effect.Effect<void, ToolError>
}

/** Concurrent writes share a commit. This many is quick, yet does not block the event loop. */
export const batchedWrites = { concurrency: 500, discard: true } as const

const storeFailed = (error: StoreError) =>
  new ToolError({
    code: "backend_error",
    message: `the change could not be stored: ${error.message}`,
    suggestions: ["Ask an operator to check the service's storage, then retry."],
  })

/** `onChange` is called for each row that is loaded or written, and without a value for one that is removed. */
export const openTable = Effect.fnUntraced(function* <A>(
  name: string,
  schema: Schema.Codec<A, unknown>,
  onChange: (key: string, value: A | undefined) => void = () => {},
  ifUnreadable?: (key: string) => NoInfer<A>,
): Effect.fn.Return<Table<A>, StoreError, Buckets> {
  const bucket = yield* (yield* Buckets).open(name, schema, ifUnreadable && { ifUnreadable })
  const rows = new Map<string, A>()
  const apply = (key: string, value: A | undefined) => {
    if (value === undefined) rows.delete(key)
    else rows.set(key, value)
    onChange(key, value)
  }
  for (const { key, value } of yield* bucket.entries) apply(key, value)

  const writeThenApply = <Outcome>(write: Effect.Effect<Outcome, StoreError>, key: string, value?: A) =>
    write.pipe(
      Effect.tap(() => Effect.sync(() => apply(key, value))),
      Effect.mapError(storeFailed),
      Effect.uninterruptible,
    )
  const remove = (key: string) => writeThenApply(bucket.remove(key), key)
  return {
    rows,
    put: (key, value) => writeThenApply(bucket.put(key, value), key, value),
    remove,
    removeAll: (keys) => Effect.forEach([...keys], remove, batchedWrites),
  }
})
