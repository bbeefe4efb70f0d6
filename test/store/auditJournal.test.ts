// The test clock stands still, so the journal's records reach the database only when a test lets them.
import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import fc from "fast-check"
import { expect, it, onTestFinished } from "vitest"
import { AuditLog } from "../../src/access/audit/AuditLog.ts"
import {
  journalBytes,
  journalName,
  openJournal,
  readFrames,
} from "../../src/store/sqlite/audit/journalFile.ts"
import { Sqlite } from "../../src/store/sqlite/Sqlite.ts"
import { noEmbeddedBroker, startApp, tempFolder } from "../support/app.ts"
import { runCli } from "../support/process.ts"
import { smallFileSystem } from "../support/smallFileSystem.ts"

const newFolder = () => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

const start = async (data_dir = newFolder()) => {
  const app = await startApp({ settings: { ...noEmbeddedBroker, data_dir }, services: TestClock.layer() })
  onTestFinished(app.stop)
  const log = await app.run(AuditLog)
  const intent = { time: 0, from: "mcp", key: "ada", address: null }
  return {
    ...app,
    /** Resolves once the write may run. */
    begin: (operation) => app.run(log.begin({ ...intent, operation }, "write").stored),
    operations: async () => (await app.auditRecords()).map(({ operation }) => operation),
    sql: (script) => app.run(Sqlite.use(({ database }) => Effect.sync(() => database.exec(script)))),
    /** The folder as a crash at this moment would leave it. */
    crashImage: () => {
      const image = newFolder()
      cpSync(data_dir, image, { recursive: true, filter: (file) => !/(-shm|serve\.lock)$/.test(file) })
      return image
    },
  }
}

it("keeps each record once through a crash, whether or not the database had it", async () => {
  const app = await start()
  await app.begin("stored")
  expect(await app.operations()).toEqual(["stored"])
  await app.begin("only in the journal")
  const again = await start(app.crashImage())
  await again.begin("later")
  const third = await start(again.crashImage())
  expect(await third.operations()).toEqual(["stored", "only in the journal", "later"])
})

it("loses no record when the journal has gone round several times", async () => {
  const app = await start()
  const operations = Array.from({ length: 300 }, (_, index) => `${index}`.padEnd(journalBytes / 300, "€"))
  for (const operation of operations) await app.begin(operation)
  expect(await (await start(app.crashImage())).operations()).toEqual(operations)
})

it("stores a record once though a command beside the service takes it in first", async () => {
  const app = await start()
  await app.begin("first")
  expect((await runCli(["keys", "list", "--data-dir", app.folder])).code).toBe(0)
  await app.begin("second")
  expect(await app.operations()).toEqual(["first", "second"])
})

it("puts the journal's records into a backup, and none into a database that is restored", async () => {
  const app = await start()
  await app.begin("before the backup")
  const backup = join(newFolder(), "backup.db")
  expect((await runCli(["backup", backup, "--data-dir", app.crashImage()])).code).toBe(0)
  await app.begin("after the backup")
  const folder = app.crashImage()
  expect((await runCli(["restore", backup, "--data-dir", folder])).code).toBe(0)
  expect(await (await start(folder)).operations()).toEqual(["before the backup"])
})

it("lets no more writes run once the database refuses the journal's records, and keeps those", async () => {
  const app = await start()
  await app.sql("PRAGMA query_only = ON")
  await app.begin("ran")
  expect(await app.operations()).toEqual(["ran"])
  await expect(app.begin("refused")).rejects.toThrow(/readonly/)
  await app.sql("PRAGMA query_only = OFF")
  await app.begin("ran later")
  expect(await app.operations()).toEqual(["ran", "ran later"])
})

it("shows what a crash left in the journal while the database refuses it, and stores it later", async () => {
  const app = await start()
  await app.begin("before the crash")
  const folder = app.crashImage()
  const refusal =
    "CREATE TRIGGER refusal BEFORE UPDATE ON audit_journal BEGIN SELECT RAISE(ABORT, 'no room'); END"
  {
    using database = new DatabaseSync(join(folder, "mqdesk.db"))
    database.exec(refusal)
  }
  expect((await runCli(["keys", "list", "--data-dir", folder])).code).toBe(0)
  const again = await start(folder)
  expect(await again.operations()).toEqual(["before the crash"])
  await again.sql("DROP TRIGGER refusal")
  await again.begin("later")
  expect(await (await start(again.crashImage())).operations()).toEqual(["before the crash", "later"])
})

it("does without a journal on a disk that has little room", async ({ skip }) => {
  const folder = smallFileSystem(skip)
  writeFileSync(join(folder, "filler"), Buffer.alloc(23 * 1024 * 1024))
  const app = await start(folder)
  await app.begin("ran")
  expect(await app.operations()).toEqual(["ran"])
  expect(statSync(join(folder, journalName)).size).toBe(0)
})

it("takes nothing from another database's journal", async () => {
  const app = await start()
  await app.begin("elsewhere")
  const folder = newFolder()
  cpSync(join(app.folder, journalName), join(folder, journalName))
  expect(await (await start(folder)).operations()).toEqual([])
})

it("reads every frame that damage has left whole, and no other", async () => {
  const folder = newFolder()
  const file = join(folder, journalName)
  const texts = fc.array(fc.string({ unit: "grapheme" }), { minLength: 1, maxLength: 8 })
  const property = fc.asyncProperty(
    texts,
    fc.nat(),
    fc.integer({ min: 1, max: 255 }),
    async (all, place, flip) => {
      const frames = all.map((text, index) => ({
        sequence: index + 1,
        lane: "write",
        recordCount: 1,
        json: JSON.stringify([text]),
      }))
      await Effect.runPromise(
        Effect.scoped(Effect.map(openJournal(folder), ({ write }) => frames.forEach(write))),
      )
      expect(readFrames(folder)).toEqual(frames)
      const bytes = readFileSync(file)
      bytes[place % bytes.indexOf(0)] ^= flip
      writeFileSync(file, bytes)
      const left = readFrames(folder)
      expect(frames).toEqual(expect.arrayContaining(left))
      expect(left).toHaveLength(frames.length - 1)
    },
  )
  await fc.assert(property, { seed: 9, numRuns: 60 })
})
