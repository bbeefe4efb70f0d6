import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Clock from "effect/Clock"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import { expiryOf } from "../../access/StoredKey.ts"
import { Settings } from "../../config/Settings.ts"
import { StartupError } from "../../lib/StartupError.ts"
import { backUp, restoreInto } from "../../store/sqlite/backup.ts"
import { lockDataFolder } from "../../store/sqlite/Sqlite.ts"
import { StoreError } from "../../store/StoreError.ts"
import type { SettingsInput } from "../../toolkit/CommandLine.ts"
import type { Plugins } from "../plugins.ts"
import { dataDirInput, loadSettings } from "../settingsFlags.ts"
import { carryAccess } from "./carryAccess.ts"
import { carryOver } from "./carryOver.ts"
import { recordBackup, recordIn } from "./record.ts"

const inputWith = (description: string) => ({
  ...dataDirInput,
  file: Argument.String("file").pipe(Argument.withDescription(description)),
})

const loadLocalSettings = (plugins: Plugins, input: SettingsInput) =>
  Effect.filterOrFail(
    loadSettings(plugins, input),
    ({ store }) => store.url === undefined,
    () =>
      new StartupError({
        message:
          "store.url keeps the state in JetStream, not in a data folder; use nats account backup or restore",
      }),
  )

export const backup = (plugins: Plugins) =>
  Command.make(
    "backup",
    inputWith("The file to write, which must not exist"),
    Effect.fnUntraced(function* (input) {
      const { data_dir } = yield* loadLocalSettings(plugins, input)
      const time = yield* Clock.currentTimeMillis
      yield* backUp(data_dir, input.file, time)
      // A full disk is a reason to take a backup, so it must not prevent one.
      yield* Effect.catch(
        Effect.try({ try: () => recordBackup(data_dir, time), catch: StoreError.from }),
        ({ message }) => Console.error(`mqdesk: the backup is whole, but has no audit record: ${message}`),
      )
      yield* Console.log(`Backed up ${data_dir} to ${input.file}.`)
    }),
  ).pipe(
    Command.withDescription(
      "Copy the data folder's database to a file, whether or not the service is running",
    ),
    Command.withExamples([{ command: "mqdesk backup monday.db", description: "Take a consistent copy" }]),
  )

export const restore = (plugins: Plugins) =>
  Command.make(
    "restore",
    inputWith("A file that backup wrote"),
    Effect.fnUntraced(function* (input) {
      const settings = yield* loadLocalSettings(plugins, input)
      const time = yield* Clock.currentTimeMillis
      const { aside, hadChecksum, amended } = yield* restoreInto(
        settings.data_dir,
        input.file,
        (restored, replacedFile) => {
          const keys = carryOver(restored, replacedFile, time)
          const access = carryAccess(plugins, {
            restored,
            replacedFile,
            time,
            hasTargets: settings.audit.targets,
          })
          recordIn(restored, "restore", time)
          return { ...keys, notes: [...keys.notes, ...access] }
        },
      ).pipe(Effect.provide(lockDataFolder), Effect.provideService(Settings, settings))
      yield* Console.log(`Restored ${input.file} into ${settings.data_dir}.`)
      if (aside !== undefined) yield* Console.log(`The old database is in ${aside}.`)
      if (!hadChecksum) yield* Console.log("The backup has no checksum, so only its structure was checked.")
      for (const note of amended.notes) yield* Console.log(note)
      if ("warning" in amended) yield* Console.error(`mqdesk: ${amended.warning}`)
      const working = amended.kept.filter((key) => expiryOf(key) > time).map(({ name }) => name)
      yield* Console.log(`Keys that work: ${working.join(", ") || "none; make one with mqdesk keys create"}`)
    }),
  ).pipe(
    Command.withDescription("Replace the data folder's database with a backup, keeping the old one aside"),
    Command.withExamples([{ command: "mqdesk restore monday.db", description: "With the service stopped" }]),
  )
