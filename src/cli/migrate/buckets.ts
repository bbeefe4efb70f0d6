import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { endedSessions } from "../../mcp/Sessions.ts"
import { Buckets } from "../../store/Buckets.ts"
import { openBucket } from "../../store/jetstream/buckets.ts"
import { JetStream } from "../../store/jetstream/JetStream.ts"
import { Sqlite } from "../../store/sqlite/Sqlite.ts"
import type { Migration, Tally } from "../../toolkit/State.ts"

/** Copies each entry whose key the store has never had, so one that was changed or removed there stays so. */
export const copyBuckets = Effect.fnUntraced(function* ({ folder, store }: Migration<Buckets>) {
  const { database, read } = Context.get(folder, Sqlite)
  // The marks go first: a replica that starts without them makes an administrator key.
  const rows = yield* read(() =>
    database.prepare("SELECT name FROM buckets ORDER BY name != 'marks', name").all(),
  )

  const copy = Effect.fnUntraced(function* (name: string) {
    // A bucket's lifetime is fixed by whoever opens it first.
    const options = name === endedSessions.name ? endedSessions : undefined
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
  return yield* Effect.forEach(rows, (row) => copy(String(row.name)))
})
