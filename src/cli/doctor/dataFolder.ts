import { accessSync, constants, existsSync, statSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { pathToFileURL } from "node:url"
import * as Effect from "effect/Effect"
import { databaseName, formatOf, verifyPages } from "../../store/sqlite/databaseFile.ts"
import { pluginFormats } from "../../store/sqlite/migrations.ts"
import { StoreError } from "../../store/StoreError.ts"
import * as Check from "../../toolkit/Check.ts"
import type { Plugins } from "../plugins.ts"

/** Reading a larger database would take too long. */
const maxBytesVerified = 64 * 1024 * 1024

export const nearestExisting = (path: string): string =>
  existsSync(path) ? path : nearestExisting(dirname(path))

export const openUnchanged = (file: string): DatabaseSync => {
  // Even a reader would leave a log and its index behind, where there are none.
  const location = existsSync(`${file}-wal`) ? file : new URL("?immutable=1", pathToFileURL(file))
  return new DatabaseSync(location, { readOnly: true, timeout: 2000 })
}

const inspect = (folder: string, plugins: Plugins) => {
  const existing = nearestExisting(folder)
  if (!statSync(existing).isDirectory()) throw new Error(`${existing} is not a folder`)
  accessSync(existing, constants.W_OK | constants.X_OK)
  const file = join(folder, databaseName)
  const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0
  if (size === 0) return `${folder} has no database yet; serve will make one`
  accessSync(file, constants.R_OK | constants.W_OK)
  using database = openUnchanged(file)
  const format = formatOf(database)
  const formats = pluginFormats(database)
  const newer = plugins.find(
    ({ name, state }) => (formats.get(name) ?? 0) > (state?.migrations.length ?? Infinity),
  )
  if (newer !== undefined)
    throw new Error(`a later version of the plugin ${newer.name} wrote ${file}; upgrade it`)
  if (size > maxBytesVerified) return `${file} has format ${format}; too large to check for damage here`
  verifyPages(database, "quick_check")
  return `${file} is sound, format ${format}`
}

export const checkDataFolder = (folder: string, plugins: Plugins) =>
  Check.make(
    "data folder",
    `Check ${folder} and its owner, pass another --data-dir, or replace a damaged database with mqdesk restore.`,
    Effect.try({ try: () => inspect(resolve(folder), plugins), catch: StoreError.from }),
  )
