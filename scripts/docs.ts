import { writeFileSync } from "node:fs"
import { references } from "./docs/references.ts"
import { wholeCatalog } from "./support/wholeCatalog.ts"

for (const [path, text] of Object.entries(references(await wholeCatalog()))) {
  writeFileSync(new URL(`../${path}`, import.meta.url), text)
}
