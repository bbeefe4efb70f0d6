import { statSync } from "node:fs"
import { join } from "node:path"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { Settings } from "../../config/Settings.ts"
import * as connect from "../../store/jetstream/connect.ts"
import { JetStream } from "../../store/jetstream/JetStream.ts"
import { databaseName } from "../../store/sqlite/databaseFile.ts"
import { StoreError } from "../../store/StoreError.ts"
import { describePlace, type Place } from "../../store/unreadable.ts"
import * as Check from "../../toolkit/Check.ts"
import type { Examined } from "../../toolkit/State.ts"
import type { Plugins } from "../plugins.ts"
import { makeIsReadable } from "../records/schemas.ts"
import { recordsInJetStream, recordsInSqlite } from "../records/stored.ts"
import { openUnchanged } from "./dataFolder.ts"

const subject = "stored records"
/** An audit log can hold more than a check has time to read. */
const allowanceMs = 4000

const openStore = Effect.gen(function* () {
  const { store, data_dir } = yield* Settings
  if (store.url !== undefined) return Context.get(yield* Layer.build(connect.layer), JetStream)
  const file = join(data_dir, databaseName)
  if (!statSync(file, { throwIfNoEntry: false })?.size) return undefined
  const database = yield* Effect.acquireRelease(
    Effect.try({ try: () => openUnchanged(file), catch: StoreError.from }),
    (opened) => Effect.sync(() => opened.close()),
  )
  return { database }
})

const unreadable = (place: Place) => ({
  record: describePlace(place),
  fix: `Write it again, or remove it with mqdesk discard ${place.bucket} KEY.`,
})

/** The core's records, and those that each plugin keeps in tables or streams of its own. */
const examineAll = Effect.fnUntraced(function* (plugins: Plugins) {
  const isReadable = yield* makeIsReadable(plugins)
  const store = yield* openStore
  if (store === undefined) return []
  const records = "database" in store ? recordsInSqlite(store.database) : recordsInJetStream(store)
  const core: Examined = Stream.map(records, (record) =>
    isReadable(record.bucket, record.text) ? undefined : unreadable(record),
  )
  return [core, ...plugins.flatMap(({ state }) => state?.examine?.(store) ?? [])]
})

export const checkRecords = (plugins: Plugins): Check.Check =>
  Check.fromFindings(
    subject,
    "Check the store.",
    Effect.gen(function* () {
      const sources = yield* examineAll(plugins)
      const clock = yield* Clock.Clock
      const until = clock.currentTimeMillisUnsafe() + allowanceMs
      const findings: Array<Check.Finding> = []
      let [count, hasTime] = [0, true]
      const note = (damage: Stream.Success<Examined>) =>
        Effect.sync(() => {
          count++
          if (damage !== undefined)
            findings.push(
              Check.failed(
                subject,
                `${damage.record} can't be read`,
                `${damage.fix} See Unreadable records in docs/operations.md.`,
              ),
            )
          return (hasTime = clock.currentTimeMillisUnsafe() < until)
        })
      yield* Effect.forEach(sources, (source) => Stream.runForEachWhile(source, note), {
        concurrency: "unbounded",
      })
      const summary = hasTime
        ? `all ${count} can be read`
        : `${count} can be read; there was no time for the rest`
      return findings.length > 0 ? findings : [Check.passed(subject, summary)]
    }),
  )
