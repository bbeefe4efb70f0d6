import * as Flag from "effect/cli/Flag"
import * as Console from "effect/Console"
import type * as Effect from "effect/Effect"

export const jsonFlag = Flag.Boolean("json").pipe(Flag.withDescription("Print JSON"), Flag.withDefault(false))

/** Prints rows as aligned columns, or as JSON. */
export const printRows = (
  rows: ReadonlyArray<object>,
  json: boolean,
  ifNone: string,
): Effect.Effect<void> => {
  if (json) return Console.log(JSON.stringify(rows))
  if (rows[0] === undefined) return Console.log(ifNone)
  const heading = Object.keys(rows[0]).map((column) => column.toUpperCase())
  const lines = [heading, ...rows.map((row) => Object.values(row).map((cell) => String(cell ?? "-")))]
  const widths = heading.map((_, column) =>
    lines.reduce((most, line) => Math.max(most, line[column]?.length ?? 0), 0),
  )
  const pad = (line: ReadonlyArray<string>) => line.map((cell, column) => cell.padEnd(widths[column] ?? 0))
  return Console.log(lines.map((line) => pad(line).join("  ").trimEnd()).join("\n"))
}
