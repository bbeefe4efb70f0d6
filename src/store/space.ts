// How much of a store may be used, and by what.
const mebibyte = 1024 * 1024

/** Both figures are Infinity for a store that has no known limit. */
export interface Space {
  readonly totalBytes: number
  readonly freeBytes: number
}

/** `low` is an early warning. At `full`, new data is refused. */
export type Level = "ok" | "low" | "full"

/** What is kept free, so that reading, acknowledging, revoking and deleting can still write. */
export const reserveOf = (totalBytes: number): number =>
  Math.floor(Math.min(Math.max(totalBytes / 10, 4 * mebibyte), totalBytes / 4, 256 * mebibyte))

/** What each of the audit log's two busy lanes may take. */
export const auditShareOf = (totalBytes: number): number => Math.floor(totalBytes / 20)

export const headroomOf = ({ totalBytes, freeBytes }: Space): number => freeBytes - reserveOf(totalBytes)

export const levelOf = (space: Space): Level => {
  const headroom = headroomOf(space)
  // Full once a message of 1 MiB no longer fits, so that the level agrees with what senders are told.
  if (headroom < Math.min(2.25 * mebibyte, space.totalBytes / 4)) return "full"
  return headroom < Math.min(space.totalBytes / 5, 1024 * mebibyte) ? "low" : "ok"
}

const inMebibytes = (bytes: number) => `${(Math.max(0, bytes) / mebibyte).toFixed(1)} MiB`

export const describeSpace = ({ totalBytes, freeBytes }: Space): string =>
  `${inMebibytes(freeBytes)} of ${inMebibytes(totalBytes)} is free, and ${inMebibytes(reserveOf(totalBytes))} is kept in reserve`

export const howToFreeSpace =
  "Delete mail with `mqdesk mailboxes delete`, or give the store more space. Reading, acknowledging, revoking and deleting still work."
