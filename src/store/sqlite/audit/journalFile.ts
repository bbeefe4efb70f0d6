// A small file in which a group of audit entries becomes durable, for a fraction of what a transaction costs.
// It is a ring of lines, each with a checksum, so a line that is torn or partly overwritten is simply not one.
import * as Fs from "node:fs"
import { join } from "node:path"
import { crc32 } from "node:zlib"
import * as Effect from "effect/Effect"
import type { Lane } from "../../AuditStore.ts"
import { StoreError } from "../../StoreError.ts"
import { syncFolder } from "../sync.ts"
import type { Row } from "./rows.ts"

export const journalName = "audit.journal"
export const journalBytes = 1024 * 1024
/** The last of a disk's space is for the database. */
const minFreeBytes = 8 * journalBytes

/** One group in the journal. Sequences have no gaps, and go on across restarts. */
export interface Frame extends Row {
  readonly sequence: number
}

const encodeFrame = ({ sequence, lane, recordCount, json }: Frame) => {
  const text = `${sequence} ${lane} ${recordCount} ${json}`
  return Buffer.from(`\n${crc32(text)} ${text}\n`)
}

const decodeFrame = (line: string): Array<Frame> => {
  const [, checksum, text = "", sequence, lane, recordCount, json = ""] =
    /^(\d+) ((\d+) (\w+) (\d+) (.*))$/s.exec(line) ?? []
  return Number(checksum) === crc32(text)
    ? [{ sequence: Number(sequence), lane: lane as Lane, recordCount: Number(recordCount), json }]
    : []
}

/** Oldest first. The database has most of them already. */
export const readFrames = (folder: string): Array<Frame> => {
  const file = join(folder, journalName)
  const lines = Fs.statSync(file, { throwIfNoEntry: false })?.isFile()
    ? Fs.readFileSync(file, "utf8").split("\n")
    : []
  return lines.flatMap(decodeFrame).toSorted((a, b) => a.sequence - b.sequence)
}

export interface JournalFile {
  /** Writes over the oldest frames. It throws if that fails. */
  readonly write: (frame: Frame) => void
  /** Succeeds once all that has been written is on disk. */
  readonly sync: Effect.Effect<void, StoreError>
}

/** Blanks the file. Its whole size is written now, so that a later sync has no metadata to wait for. */
export const openJournal = Effect.fnUntraced(function* (folder: string) {
  const attempt = <A>(work: () => A) => Effect.try({ try: work, catch: StoreError.from })
  const descriptor = yield* Effect.acquireRelease(
    attempt(() => Fs.openSync(join(folder, journalName), Fs.constants.O_RDWR | Fs.constants.O_CREAT, 0o600)),
    (opened) => Effect.sync(() => Fs.closeSync(opened)),
  )
  yield* attempt(() => {
    const isNew = Fs.fstatSync(descriptor).size < journalBytes
    const { bavail, bsize } = Fs.statfsSync(folder)
    if (isNew && bavail * bsize < minFreeBytes) throw new Error("the disk has too little room for it")
    Fs.writeFileSync(descriptor, Buffer.alloc(journalBytes), { flush: true })
    syncFolder(folder)
  })
  let position = 0
  return {
    write: (frame) => {
      const bytes = encodeFrame(frame)
      if (position + bytes.length > journalBytes) position = 0
      if (Fs.writeSync(descriptor, bytes, 0, bytes.length, position) < bytes.length)
        throw new Error("the audit journal took only part of a write")
      position += bytes.length
    },
    sync: Effect.callback((resume) =>
      Fs.fdatasync(descriptor, (cause) => resume(cause ? Effect.fail(StoreError.from(cause)) : Effect.void)),
    ),
  } satisfies JournalFile
})
