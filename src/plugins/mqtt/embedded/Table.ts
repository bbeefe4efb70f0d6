import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { Buckets, type StoreError } from "../../../toolkit/core.ts"
import { invalidArguments, ToolError } from "../../../toolkit/ToolError.ts"

/** A bucket with a copy in memory, since the broker's hooks can't wait. A change shows once it is on disk. */
export interface Table<A> {
  readonly rows: ReadonlyMap<string, A>
  readonly put: (key: string, value: A) => Effect.Effect<void, ToolError>
  /** Adds none if they don't all fit. */
  readonly putAll: (added: ReadonlyArray<readonly [key: string, value: A]>) => Effect.Effect<void, ToolError>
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

interface Options<A> {
  /** Called for each row that is loaded or written, and without a value for one that is removed. */
  readonly onChange?: (key: string, value: A | undefined) => void
  readonly ifUnreadable?: (key: string) => A
  /** How much the rows may take as JSON, and what to call them in a refusal. */
  readonly limit?: { readonly mebibytes: number; readonly of: string }
}

const jsonBytes = (key: string, value: unknown) =>
  value === undefined ? 0 : Buffer.byteLength(key) + Buffer.byteLength(JSON.stringify(value))

export const openTable = Effect.fnUntraced(function* <A>(
  name: string,
  schema: Schema.Codec<A, unknown>,
  { onChange, ifUnreadable, limit }: Options<NoInfer<A>> = {},
): Effect.fn.Return<Table<A>, StoreError, Buckets> {
  const bucket = yield* (yield* Buckets).open(name, schema, ifUnreadable && { ifUnreadable })
  const rows = new Map<string, A>()
  let bytes = 0
  const growth = (key: string, value: A | undefined) =>
    limit ? jsonBytes(key, value) - jsonBytes(key, rows.get(key)) : 0
  const apply = (key: string, value: A | undefined) => {
    bytes += growth(key, value)
    if (value === undefined) rows.delete(key)
    else rows.set(key, value)
    onChange?.(key, value)
  }
  for (const { key, value } of yield* bucket.entries) apply(key, value)

  const writeThenApply = <Outcome>(write: Effect.Effect<Outcome, StoreError>, key: string, value?: A) =>
    write.pipe(
      Effect.tap(() => Effect.sync(() => apply(key, value))),
      Effect.mapError(storeFailed),
      Effect.uninterruptible,
    )
  const checkRoom = (added: ReadonlyArray<readonly [key: string, value: A]>) =>
    Effect.suspend(() => {
      const more = added.reduce((sum, [key, value]) => sum + growth(key, value), 0)
      if (limit === undefined || more <= 0 || bytes + more <= limit.mebibytes * 1024 * 1024)
        return Effect.void
      return invalidArguments(
        `the broker holds its limit of ${limit.mebibytes} MiB of ${limit.of}`,
        "Delete some first.",
      )
    })
  const write = (key: string, value: A) => writeThenApply(bucket.put(key, value), key, value)
  const remove = (key: string) => writeThenApply(bucket.remove(key), key)
  return {
    rows,
    put: (key, value) =>
      limit ? Effect.andThen(checkRoom([[key, value]]), write(key, value)) : write(key, value),
    putAll: (added) =>
      Effect.andThen(
        checkRoom(added),
        Effect.forEach(added, ([key, value]) => write(key, value), batchedWrites),
      ),
    remove,
    removeAll: (keys) => Effect.forEach([...keys], remove, batchedWrites),
  }
})
