// One row for each group. The column `access` holds its lane.
import type { DatabaseSync } from "node:sqlite"
import { type AuditGroup, isRecord, type Lane, maxGroupLength } from "../../AuditStore.ts"
import type { Frame } from "./journalFile.ts"

export interface Row {
  readonly lane: Lane
  /** Outcomes don't count. */
  readonly recordCount: number
  readonly json: string
}

export const rowOf = (lane: Lane, group: AuditGroup): Row => ({
  lane,
  recordCount: group.filter(isRecord).length,
  json: JSON.stringify(group),
})

/** Gives the function that stores a row, and gives its lane's total. */
export const rowInserter = (database: DatabaseSync) => {
  const insert = database.prepare("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?)")
  const newest = database.prepare("SELECT total FROM audit WHERE access = ? ORDER BY total DESC LIMIT 1")
  return ({ lane, recordCount, json }: Row, time: number): number => {
    // `total` counts the lane's records so far, which makes retention one range delete.
    const total = Number(newest.get(lane)?.total ?? 0) + recordCount
    insert.run(lane, total, time, json)
    return total
  }
}

/** Joins neighbours of one lane, which keeps the order of all. */
const joined = (frames: ReadonlyArray<Row>): Array<Row> => {
  const runs: Array<{ readonly lane: Lane; recordCount: number; readonly items: Array<string> }> = []
  for (const { lane, recordCount, json } of frames) {
    let run = runs.at(-1)
    if (run?.lane !== lane || run.recordCount + recordCount > maxGroupLength)
      runs.push((run = { lane, recordCount: 0, items: [] }))
    run.recordCount += recordCount
    run.items.push(json.slice(1, -1))
  }
  return runs.map(({ lane, recordCount, items }) => ({ lane, recordCount, json: `[${items.join(",")}]` }))
}

/** The sequence of the last frame that the database has. */
export const storedSequence = (database: DatabaseSync): number =>
  Number(database.prepare("SELECT sequence FROM audit_journal").get()?.sequence)

/** Those that the database lacks. A gap ends them: no write ran after a frame that didn't reach the disk. */
export const missingFrames = (database: DatabaseSync, frames: ReadonlyArray<Frame>): Array<Frame> => {
  const stored = storedSequence(database)
  return frames
    .filter(({ sequence }) => sequence > stored)
    .filter(({ sequence }, index) => sequence === stored + 1 + index)
}

/** Inside a transaction, so that each frame is stored once whichever process does it. */
export const storeFrames = (
  database: DatabaseSync,
  frames: ReadonlyArray<Frame>,
  insert: (row: Row) => void,
): void => {
  const missing = missingFrames(database, frames)
  if (missing.length === 0) return
  joined(missing).forEach((row) => insert(row))
  database.prepare("UPDATE audit_journal SET sequence = sequence + ?").run(missing.length)
}
