import { closeSync, fsyncSync, openSync } from "node:fs"

export const syncPath = (path: string): void => {
  const descriptor = openSync(path, "r")
  try {
    fsyncSync(descriptor)
  } finally {
    closeSync(descriptor)
  }
}

/** Makes the names of new files durable. Windows can't sync a folder. */
export const syncFolder = (folder: string): void => {
  if (process.platform !== "win32") syncPath(folder)
}
