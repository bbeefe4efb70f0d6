import { isUtf8 } from "node:buffer"

/** A line of text, or why it is not one. `start` is enough of it to look for an id in. */
export type Line = string | { readonly problem: string; readonly start: string }

const newline = 10
const startBytes = 1024

/**
 * Splits bytes into lines, without blank ones. A line past the limit is dropped as it arrives, so
 * memory stays bounded and the next line is read as usual. Feed `undefined` at the end of the input.
 */
export const lineSplitter = (mostBytes: number): ((chunk: Buffer | undefined) => Array<Line>) => {
  let pieces: Array<Buffer> = []
  let bytes = 0

  const add = (piece: Buffer) => {
    if (bytes <= mostBytes) pieces.push(piece)
    bytes += piece.length
  }

  const finish = (): Line => {
    const whole = pieces.length === 1 && pieces[0] ? pieces[0] : Buffer.concat(pieces)
    const problem =
      bytes > mostBytes
        ? `The line is ${bytes} bytes, and the limit is ${mostBytes}`
        : isUtf8(whole)
          ? undefined
          : "The line is not UTF-8 text"
    pieces = []
    bytes = 0
    // Trimming also takes off a carriage return and a byte order mark.
    return problem === undefined
      ? whole.toString().trim()
      : { problem, start: whole.toString("utf8", 0, startBytes) }
  }

  return (given) => {
    // The end of the input ends its last line.
    const chunk = given ?? Buffer.of(newline)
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

/** The id of a line that can't be parsed, as JSON text, if it comes before any nested value. */
export const leadingId = (start: string): string =>
  /^\s*\{[^{[]*?(?<=[{,]\s*)"id"\s*:\s*(0|-?[1-9]\d*|"[\w .:-]*")\s*[,}]/.exec(start)?.[1] ?? "null"
