// Copies the data folder's database out and back. A file takes its final name only once it is whole and on disk.
import * as Fs from "node:fs"
import { dirname, join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { StartupError } from "../../lib/StartupError.ts"
import { StoreError } from "../StoreError.ts"
import { type Frame, journalName, readFrames } from "./audit/journalFile.ts"
import { rowInserter, storeFrames } from "./audit/rows.ts"
import { addChecksum, removeChecksum } from "./checksum.ts"
import { databaseName, formatOf, verifyPages } from "./databaseFile.ts"
import { migrate, migrations } from "./migrations.ts"
import { syncFolder, syncPath } from "./sync.ts"

const attempt = <A>(action: string, work: () => A) =>
  Effect.try({
    try: work,
    catch: (cause) => new StartupError({ message: `cannot ${action}: ${StoreError.from(cause).message}` }),
  })

/** Lets `fill` write a private file beside `target`, then moves it there. */
const writeWhole = <A>(target: string, fill: (draft: string) => A): A => {
  using scratch = Fs.mkdtempDisposableSync(`${target}.partial-`)
  const draft = join(scratch.path, databaseName)
  const result = fill(draft)
  Fs.chmodSync(draft, 0o600)
  syncPath(draft)
  Fs.renameSync(draft, target)
  syncFolder(dirname(target))
  return result
}

const verify = (file: string) => {
  using database = new DatabaseSync(file)
  formatOf(database)
  verifyPages(database, "integrity_check")
}

/** The latest audit records may be only in the journal. */
const addFrames = (draft: string, frames: ReadonlyArray<Frame>, time: number) => {
  using database = new DatabaseSync(draft)
  if (formatOf(database) !== migrations.length) return
  const insert = rowInserter(database)
  storeFrames(database, frames, (row) => insert(row, time))
}

/** `VACUUM INTO` reads one snapshot, which neither blocks writers nor starts over when they write. */
export const backUp = (folder: string, file: string, time: number) =>
  attempt(`back up ${folder} to ${file}`, () => {
    const source = join(folder, databaseName)
    if (!Fs.statSync(source, { throwIfNoEntry: false }))
      throw new Error("the folder has no database; check --data-dir")
    if (Fs.existsSync(file)) throw new Error("that file exists; choose another name")
    writeWhole(file, (draft) => {
      using database = new DatabaseSync(source, { timeout: 5000 })
      const frames = readFrames(folder)
      database.prepare("VACUUM INTO ?").run(draft)
      addFrames(draft, frames, time)
      verify(draft)
      addChecksum(draft)
    })
  })

/** Changes the restored database before it takes its place. `replaced` is the old one's file, if there is one. */
type Amend<A> = (restored: DatabaseSync, replaced: string | undefined) => A

const amendDraft = <A>(draft: string, target: string, amend: Amend<A>) => {
  using database = new DatabaseSync(draft)
  migrate(database)
  database.exec("BEGIN")
  const amended = amend(database, Fs.existsSync(target) ? target : undefined)
  database.exec("COMMIT")
  return amended
}

/** The caller holds the folder's lock. `aside` is the folder to which the old database went, if there was one. */
export const restoreInto = Effect.fnUntraced(function* <A>(folder: string, file: string, amend: Amend<A>) {
  const aside = join(folder, `before-restore-${DateTime.formatIso(yield* DateTime.now).replaceAll(":", "")}`)
  const target = join(folder, databaseName)
  return yield* attempt(`restore ${file}`, () => {
    if (Fs.statSync(`${file}-wal`, { throwIfNoEntry: false })?.size)
      throw new Error(
        "part of its data is in the -wal file beside it; run mqdesk backup on that folder first",
      )
    return writeWhole(target, (draft) => {
      Fs.copyFileSync(file, draft)
      Fs.chmodSync(draft, 0o600)
      const hadChecksum = removeChecksum(draft)
      verify(draft)
      const amended = amendDraft(draft, target, amend)
      // A log left in place would be replayed into the restored database.
      const old = [databaseName, `${databaseName}-wal`, `${databaseName}-shm`, journalName].filter((name) =>
        Fs.existsSync(join(folder, name)),
      )
      if (old.length > 0) Fs.mkdirSync(aside, { mode: 0o700 })
      for (const name of old) Fs.renameSync(join(folder, name), join(aside, name))
      return { aside: old.length > 0 ? aside : undefined, hadChecksum, amended }
    })
  })
})
