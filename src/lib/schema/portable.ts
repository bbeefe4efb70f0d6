// Rewrites a JSON Schema into the subset that Claude, Gemini, OpenAI and VS Code clients all load.
// The result may accept less than the original; arguments are still checked against the original.
import * as Record from "effect/Record"
import { maxLongTextLength } from "./bounds.ts"
import { alternatives, type JsonShape } from "./JsonShape.ts"

const keptKeywords = ["minimum", "maximum", "minLength", "maxLength", "pattern", "minItems", "maxItems"]

const sentence = (...parts: ReadonlyArray<string | undefined>) => parts.filter(Boolean).join(" ")

/** One alternative stands for all: objects and enums merge, and otherwise the first is shown. */
const representative = (options: ReadonlyArray<JsonShape>): JsonShape => {
  const [first = {}] = options
  const alike = options.filter((option) => option.type === first.type)
  if (alike.length < 2) return first
  if (first.type === "object") {
    return {
      type: "object",
      properties: Object.assign({}, ...alike.toReversed().map((option) => option.properties)),
      required: (first.required ?? []).filter((name) =>
        alike.every((option) => option.required?.includes(name)),
      ),
    }
  }
  if (first.type === "array") return first
  const values = alike.every((option) => option.enum)
    ? alike.flatMap((option) => option.enum ?? [])
    : undefined
  return { ...(first.type && { type: first.type }), ...(values && { enum: [...new Set(values)] }) }
}

export const portable = (shape: JsonShape): JsonShape => {
  const chosen = representative(alternatives(shape).filter((option) => option.type !== "null"))
  const values = chosen.enum?.filter((value) => value !== null)
  const type = values?.every(Number.isInteger) ? "integer" : (chosen.type ?? (values ? "string" : "object"))
  const listed = values && type !== "string" ? `One of: ${values.join(", ")}.` : undefined
  const description = sentence(shape.description ?? chosen.description, listed)
  const fallback = shape.default ?? chosen.default

  const result: Record<string, unknown> = { type }
  if (description !== "") result.description = description
  if (fallback !== undefined) result.default = fallback
  if (values && type === "string") result.enum = values.map(String)
  for (const keyword of keptKeywords) if (keyword in chosen) result[keyword] = chosen[keyword]
  if (result.maxLength === maxLongTextLength) delete result.maxLength
  if (type === "array") result.items = portable(chosen.items ?? { type: "string" })
  if (type === "object") {
    result.properties = Record.map(chosen.properties ?? {}, portable)
    if (chosen.required?.length) result.required = chosen.required
    const rest = chosen.additionalProperties
    if (rest === false) result.additionalProperties = false
    else if (typeof rest === "object" && Object.keys(rest).length > 0)
      result.additionalProperties = portable(rest)
  }
  return result
}
