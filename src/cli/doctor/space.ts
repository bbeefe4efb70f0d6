import { existsSync, statSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import type { Settings } from "../../config/Settings.ts"
import * as connect from "../../store/jetstream/connect.ts"
import { makeMeasure } from "../../store/jetstream/space.ts"
import { describeSpace, howToFreeSpace, levelOf, type Space } from "../../store/space.ts"
import { databaseName } from "../../store/sqlite/databaseFile.ts"
import { fileSystemSpace, measureFolder } from "../../store/sqlite/space.ts"
import { StoreError } from "../../store/StoreError.ts"
import * as Check from "../../toolkit/Check.ts"
import { nearestExisting, openUnchanged } from "./dataFolder.ts"

const subject = "space"

const folderSpace = (folder: string) => {
  const file = join(folder, databaseName)
  if (!existsSync(file) || statSync(file).size === 0) return fileSystemSpace(nearestExisting(folder))
  using database = openUnchanged(file)
  return measureFolder(folder, database)
}

const judge = (space: Space) => {
  if (space.totalBytes === Infinity)
    return Check.passed(subject, "the store states no limit; on a NATS cluster, set store.max_bytes")
  const level = levelOf(space)
  if (level === "ok") return Check.passed(subject, describeSpace(space))
  const state = level === "full" ? "full, and refuses new data" : "nearly full"
  return Check.failed(subject, `the store is ${state}: ${describeSpace(space)}`, howToFreeSpace)
}

export const checkSpace = ({ store, data_dir }: Settings["Service"]): Check.Check =>
  Check.fromFindings(
    subject,
    "Check the store.",
    Effect.gen(function* () {
      const space =
        store.url === undefined
          ? yield* Effect.try({ try: () => folderSpace(resolve(data_dir)), catch: StoreError.from })
          : yield* Effect.provide(Effect.flatten(makeMeasure), connect.layer)
      return [judge(space)]
    }),
  )
