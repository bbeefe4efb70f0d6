import { writeFileSync } from "node:fs"
import { availableParallelism, cpus } from "node:os"
import { join } from "node:path"
import { cacheFolder } from "../support/cache.ts"
import type { Comparison } from "./Suite.ts"

export const machine = `${cpus()[0]?.model}, ${availableParallelism()} cores, Node ${process.version}`

export function missesTarget({ ours, peer = NaN, target }: Comparison): boolean {
  if (target === undefined) return false
  return !("atLeast" in target ? ours / peer >= target.atLeast : ours / peer <= target.atMost)
}

function describeTarget(comparison: Comparison): string {
  const { target } = comparison
  if (target === undefined) return ""
  const bound = "atLeast" in target ? `≥ ${target.atLeast}x` : `≤ ${target.atMost}x`
  return `${bound}, ${missesTarget(comparison) ? "MISSED" : "met"}`
}

const formatFigure = (value: number) =>
  value < 100 ? value.toPrecision(3) : Math.round(value).toLocaleString("en-US")

/** A Markdown table, padded so that it also reads well in a terminal. */
export function formatTable(comparisons: ReadonlyArray<Comparison>): string {
  const header = ["Measure", "mqdesk", "Peer", "Ratio", "Target"]
  const rows = comparisons.map((comparison) => [
    comparison.label,
    formatFigure(comparison.ours),
    ...(comparison.peer === undefined
      ? ["", ""]
      : [formatFigure(comparison.peer), `${(comparison.ours / comparison.peer).toFixed(2)}x`]),
    describeTarget(comparison),
  ])
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)),
  )
  return [header, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(" | ")} |`)
    .join("\n")
}

export function saveResults(suite: string, comparisons: ReadonlyArray<Comparison>): void {
  const results = { suite, measuredAt: new Date().toISOString(), machine, comparisons }
  writeFileSync(join(cacheFolder("bench"), `${suite}.json`), `${JSON.stringify(results, null, 2)}\n`)
}
