// `npm run bench [-- SUITE…]` runs the named files of `suites/`, or all of them.
import { readdirSync } from "node:fs"
import { basename, join } from "node:path"
import { formatTable, machine, missesTarget, saveResults } from "./report.ts"
import type { Suite } from "./Suite.ts"

const known = readdirSync(join(import.meta.dirname, "suites")).map((file) => basename(file, ".ts"))
const asked = process.argv.slice(2)
if (!asked.every((name) => known.includes(name))) {
  console.error(`Usage: npm run bench [-- SUITE…]\nSuites: ${known.join(", ")}`)
  process.exit(2)
}

console.log(machine)
for (const name of asked.length > 0 ? asked : known) {
  console.log(`\n## ${name}\n`)
  const { default: suite }: { default: Suite } = await import(`./suites/${name}.ts`)
  const comparisons = await suite()
  console.log(formatTable(comparisons))
  saveResults(name, comparisons)
  if (comparisons.some(missesTarget)) process.exitCode = 1
}
