import { builtIn } from "../../src/cli/plugins.ts"
import { settingsSchema } from "../../src/config/Settings.ts"
import * as JsonShape from "../../src/lib/schema/JsonShape.ts"
import { portable } from "../../src/lib/schema/portable.ts"
import type { View } from "../../src/runtime/View.ts"
import { fieldRows, table } from "./markdown.ts"

const generated = (source: string) => `Generated from ${source} by \`npm run docs\`.`

const toolReference = (view: View) => {
  const toolsets = Map.groupBy(view.tools.values(), (entry) => entry.toolset.name)
  const sections = [...toolsets].flatMap(([name, entries]) => [
    `## ${name}`,
    `${entries[0]?.toolset.description.replace(/\.$/, "")}. ${entries[0]?.toolset.core === false ? "Listed only when selected." : "Listed by default."}`,
    ...entries.flatMap(({ item: { descriptor, scope, access } }) => {
      const rows = fieldRows(descriptor.inputSchema)
      return [
        `### \`${descriptor.name}\``,
        descriptor.description,
        `A ${access}; ${scope === "any" ? "any key may call it" : `needs the scope \`${scope}\``}.`,
        ...(rows.length === 0 ? [] : [table(["Argument", "Type", "Default", "Meaning"], rows)]),
      ]
    }),
  ])
  return [
    "# Tool reference",
    `${generated("the catalog")} [MCP](mcp.md) explains toolsets, arguments and errors.`,
    ...sections,
  ]
}

const settingsReference = () => [
  "# Settings reference",
  `${generated("the settings' Schema")} [Configuration](configuration.md) explains where settings come from.`,
  table(
    ["Setting", "Type", "Default", "Meaning"],
    fieldRows(portable(JsonShape.fromSchema(settingsSchema(builtIn), "error"))),
  ),
]

/** The generated pages, by path from the project's root. */
export const references = (view: View): Record<string, string> => ({
  "docs/tools.md": `${toolReference(view).join("\n\n")}\n`,
  "docs/settings.md": `${settingsReference().join("\n\n")}\n`,
})
