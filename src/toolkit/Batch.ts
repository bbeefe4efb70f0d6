/** A reply holds each row twice: as JSON, and as that JSON escaped again inside a text block. */
export const replyBytes = (row: unknown): number => {
  const json = JSON.stringify(row)
  return Buffer.byteLength(json) + Buffer.byteLength(JSON.stringify(json))
}

/** The rows of one reply, kept within a count and a byte budget. The first is always taken, after `cut` has made it fit. */
export class Batch<Row> {
  readonly rows: Array<Row> = []
  /** The limit that closed the batch, once one has. */
  full: "max_messages" | "max_bytes" | undefined
  readonly #maxRows: number
  readonly #cut: (row: Row, budget: number) => Row
  #bytesLeft: number

  constructor(maxRows: number, budget: number, cut: (row: Row, budget: number) => Row = (row) => row) {
    this.#cut = cut
    this.#maxRows = maxRows
    this.#bytesLeft = budget
  }

  /** Says whether the row was taken. */
  add(row: Row): boolean {
    if (this.full !== undefined) return false
    const budget = this.#bytesLeft
    this.#bytesLeft -= replyBytes(row)
    const fits = this.#bytesLeft >= 0 || this.rows.length === 0
    if (fits) this.rows.push(this.#bytesLeft >= 0 ? row : this.#cut(row, budget))
    if (this.#bytesLeft < 0) this.full = "max_bytes"
    else if (this.rows.length === this.#maxRows) this.full = "max_messages"
    return fits
  }
}
