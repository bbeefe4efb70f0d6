import type { JsonShape } from "../../src/lib/schema/JsonShape.ts"

const row = (cells: ReadonlyArray<string>) =>
  `| ${cells.map((cell) => cell.replaceAll("|", "\\|").replaceAll("\n", " ")).join(" | ")} |`

export const table = (heading: ReadonlyArray<string>, rows: ReadonlyArray<ReadonlyArray<string>>): string =>
  [row(heading), `|${"---|".repeat(heading.length)}`, ...rows.map(row)].join("\n")

const typeOf = (shape: JsonShape): string => {
  if (shape.enum) return shape.enum.map((value) => `\`${String(value)}\``).join(", ")
  if (shape.items) return `list of ${typeOf(shape.items)}`
  const { type, minimum, maximum } = shape
  return minimum !== undefined && maximum !== undefined ? `${type}, ${minimum} to ${maximum}` : String(type)
}

/** One row for each field at any depth: its dotted name, type, default and description. */
export const fieldRows = (shape: JsonShape, prefix = ""): Array<Array<string>> =>
  Object.entries(shape.properties ?? {}).flatMap(([name, field]) => {
    const rest = typeof field.additionalProperties === "object" ? field.additionalProperties : {}
    const inner = [
      ...fieldRows(field, `${prefix}${name}.`),
      ...fieldRows(field.items ?? {}, `${prefix}${name}[].`),
      ...fieldRows(rest, `${prefix}${name}.NAME.`),
    ]
    if (inner.length > 0) return inner
    const absent = shape.required?.includes(name) ? "required" : ""
    const fallback = field.default === undefined ? absent : `\`${JSON.stringify(field.default)}\``
    return [[`\`${prefix}${name}\``, typeOf(field), fallback, field.description ?? ""]]
  })
