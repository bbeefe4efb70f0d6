import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Buckets } from "../../store/Buckets.ts"
import { openBucket } from "../../store/jetstream/buckets.ts"
import { JetStream } from "../../store/jetstream/JetStream.ts"
import { Sqlite } from "../../store/sqlite/Sqlite.ts"
import type { Migration, Tally } from "../../toolkit/State.ts"
import { declaredBuckets } from "../buckets.ts"
import type { Plugins } from "../plugins.ts"

/** Copies each entry whose key the store has never had, so one that was changed or removed there stays so. */
export const copyBuckets = Effect.fnUntraced(function* (
  { folder, store }: Migration<Buckets>,
  plugins: Plugins,
) {
  const declared = new Map(declaredBuckets(plugins))
  const { database, read } = Context.get(folder, Sqlite)
  // The marks go first: a replica that starts without them makes an administrator key.
  const rows = yield* read(() =>
    database.prepare("SELECT name FROM buckets ORDER BY name != 'marks', name").all(),
  )

  const copy = Effect.fnUntraced(function* (name: string) {
    // A bucket's lifetime is fixed by whoever opens it first.
    const lifetime = declared.get(name)?.lifetime
    const options = lifetime === undefined ? {} : { lifetime }
    // An entry that is not JSON is copied as null, so that it goes on failing closed.
    const from = yield* Context.get(folder, Buckets).open(name, Schema.Json, {
      ...options,
      ifUnreadable: () => null,
    })
    const to = yield* openBucket(Context.get(store, JetStream), name, Schema.Json, options)
    const written = yield* Effect.forEach(
      yield* from.entries,
      ({ key, value }) => to.createIfNeverWritten(key, value),
      {
        concurrency: 32,
      },
    )
    const copied = written.filter(Boolean).length
    return { what: name, copied, skipped: written.length - copied } satisfies Tally
  })
  const names = rows.map((row) => String(row.name))
  return {
    tallies: yield* Effect.forEach(
      names.filter((name) => declared.has(name)),
      copy,
    ),
    undeclared: names.filter((name) => !declared.has(name)).map((name) => `the bucket ${name}`),
  }
})
