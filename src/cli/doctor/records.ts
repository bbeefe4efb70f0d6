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
import type { Plugins } from "../plugins.ts"
import { makeIsReadable } from "../records/schemas.ts"
import { recordsInJetStream, recordsInSqlite } from "../records/stored.ts"
import { openUnchanged } from "./dataFolder.ts"

const subject = "stored records"
/** An audit log can hold more than a check has time to read. */
const allowanceMs = 4000

const openRecords = Effect.gen(function* () {
  const { store, data_dir } = yield* Settings
  if (store.url !== undefined)
    return recordsInJetStream(Context.get(yield* Layer.build(connect.layer), JetStream))
  const file = join(data_dir, databaseName)
  if (!statSync(file, { throwIfNoEntry: false })?.size) return Stream.empty
  const database = yield* Effect.acquireRelease(
    Effect.try({ try: () => openUnchanged(file), catch: StoreError.from }),
    (opened) => Effect.sync(() => opened.close()),
  )
  return recordsInSqlite(database)
})

const unreadable = (place: Place) =>
  Check.failed(
    subject,
    `${describePlace(place)} can't be read`,
    `Write it again, or remove it with mqdesk discard ${place.bucket} KEY. See Unreadable records in docs/operations.md.`,
  )

export const checkRecords = (plugins: Plugins): Check.Check =>
  Check.fromFindings(
    subject,
    "Check the store.",
    Effect.gen(function* () {
      const isReadable = yield* makeIsReadable(plugins)
      const records = yield* openRecords
      const clock = yield* Clock.Clock
      const until = clock.currentTimeMillisUnsafe() + allowanceMs
      const findings: Array<Check.Finding> = []
      let [count, hasTime] = [0, true]
      yield* Stream.runForEachWhile(records, (record) =>
        Effect.sync(() => {
          count++
          if (!isReadable(record.bucket, record.text)) findings.push(unreadable(record))
          return (hasTime = clock.currentTimeMillisUnsafe() < until)
        }),
      )
      const summary = hasTime
        ? `all ${count} can be read`
        : `${count} can be read; there was no time for the rest`
      return findings.length > 0 ? findings : [Check.passed(subject, summary)]
    }),
  )
