import { isUtf8 } from "node:buffer"

/** A line of text, or the reason that it was refused, with enough of its start to find an id in. */
export type Line = string | { readonly problem: string; readonly start: string }

const newline = 10
const idSearchLength = 1024

const findProblem = (line: Buffer, bytes: number, maxBytes: number) => {
  if (bytes > maxBytes) return `The line is ${bytes} bytes, and the limit is ${maxBytes}`
  return isUtf8(line) ? undefined : "The line is not UTF-8 text"
}

/**
 * Splits bytes into lines, and skips blank ones. A line over the limit is dropped as it arrives, so
 * memory stays bounded and the next line is read as usual. Pass `undefined` at the end of the input.
 */
export const lineSplitter = (maxBytes: number): ((chunk: Buffer | undefined) => Array<Line>) => {
  let pieces: Array<Buffer> = []
  let bytes = 0

  const add = (piece: Buffer) => {
    if (bytes <= maxBytes) pieces.push(piece)
    bytes += piece.length
  }

  const finish = (): Line => {
    const whole = pieces.length === 1 && pieces[0] ? pieces[0] : Buffer.concat(pieces)
    const problem = findProblem(whole, bytes, maxBytes)
    pieces = []
    bytes = 0
    // Trimming also takes off a carriage return and a byte order mark.
    return problem === undefined
      ? whole.toString().trim()
      : { problem, start: whole.toString("utf8", 0, idSearchLength) }
  }

  return (input) => {
    // The end of the input ends its last line.
    const chunk = input ?? Buffer.of(newline)
    const lines: Array<Line> = []
    let from = 0
    for (let end = chunk.indexOf(newline); end >= 0; end = chunk.indexOf(newline, from)) {
      add(chunk.subarray(from, end))
      lines.push(finish())
      from = end + 1
    }
    if (from < chunk.length) add(chunk.subarray(from))
    return lines.filter((line) => line !== "")
  }
}

/** Finds the id of a line that can't be parsed, as JSON text. It is "null" unless it precedes any nested value. */
export const leadingId = (line: Line): string => {
  const start = typeof line === "string" ? line.slice(0, idSearchLength) : line.start
  return /^\s*\{[^{[]*?(?<=[{,]\s*)"id"\s*:\s*(0|-?[1-9]\d*|"[\w .:-]*")\s*[,}]/.exec(start)?.[1] ?? "null"
}

/** Finds the id of a line that is too large to parse. The official clients write it last. */
export const idAtEitherEnd = (line: Line): string => {
  const end = typeof line === "string" ? line.slice(-idSearchLength) : ""
  return /,\s*"id"\s*:\s*(0|-?[1-9]\d*|"[\w .:-]*")\s*\}$/.exec(end)?.[1] ?? leadingId(line)
}
