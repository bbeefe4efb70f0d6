// A backup is a database followed by a trailer with its SHA-256. SQLite ignores bytes after the last page.
import { createHash } from "node:crypto"
import * as Fs from "node:fs"
import { checkNotNewer } from "./databaseFile.ts"

const label = Buffer.from("mqdesk-sha256-v1")
const trailerBytes = label.length + 32

/** Offsets in SQLite's header. */
const [formatAt, applicationIdAt] = [60, 68]
/** The header says that a trailer follows, or a file that was cut just before it would pass as one from 0.1.0. */
const marker = Buffer.from("mqbk")

const open = (file: string) => {
  const descriptor = Fs.openSync(file, "r+")
  const read = (position: number, length: number) => {
    const bytes = Buffer.alloc(length)
    Fs.readSync(descriptor, bytes, 0, length, position)
    return bytes
  }
  const trailerFor = (length: number) => {
    const hash = createHash("sha256")
    const chunk = 1024 * 1024
    for (let at = 0; at < length; at += chunk) hash.update(read(at, Math.min(chunk, length - at)))
    return Buffer.concat([label, hash.digest()])
  }
  return {
    size: Fs.fstatSync(descriptor).size,
    read,
    trailerFor,
    write: (position: number, bytes: Buffer) => Fs.writeSync(descriptor, bytes, 0, bytes.length, position),
    [Symbol.dispose]: () => Fs.closeSync(descriptor),
  }
}

export const addChecksum = (path: string): void => {
  using file = open(path)
  file.write(applicationIdAt, marker)
  Fs.appendFileSync(path, file.trailerFor(file.size))
}

/** Makes a backup a plain database again, and says whether it had a checksum. Throws if that doesn't match. */
export const removeChecksum = (path: string): boolean => {
  using file = open(path)
  const length = Math.max(0, file.size - trailerBytes)
  const trailer = file.read(length, trailerBytes)
  const isMarked = file.read(applicationIdAt, marker.length).equals(marker)
  if (!isMarked && !trailer.subarray(0, label.length).equals(label)) return false
  if (!trailer.equals(file.trailerFor(length))) {
    // A later version may have another trailer.
    checkNotNewer(file.read(formatAt, 4).readInt32BE())
    throw new Error("it is damaged: its checksum doesn't match, so it was changed or cut short")
  }
  file.write(applicationIdAt, Buffer.alloc(marker.length))
  Fs.truncateSync(path, length)
  return true
}
