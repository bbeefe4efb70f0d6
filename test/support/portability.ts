const types = ["object", "array", "string", "integer", "number", "boolean"]
const keywords = new Set(
  "type description default enum properties required additionalProperties items minimum maximum minLength maxLength pattern minItems maxItems".split(
    " ",
  ),
)

/** Everything in an input schema that some Claude, Gemini, OpenAI or VS Code client refuses. */
export const portabilityFaults = (schema, path = "input") => [
  ...(types.includes(schema.type) ? [] : [`${path} needs one type`]),
  ...Object.keys(schema)
    .filter((key) => !keywords.has(key))
    .map((key) => `${path} uses ${key}`),
  ...(schema.enum?.some((value) => typeof value !== "string") ? [`${path} has an enum of non-strings`] : []),
  ...(schema.type === "array" ? portabilityFaults(schema.items ?? {}, `${path}[]`) : []),
  ...(schema.type === "object" && !schema.properties ? [`${path} needs properties`] : []),
  ...(schema.required ?? [])
    .filter((name) => !(name in schema.properties))
    .map((name) => `${path} requires unknown ${name}`),
  ...(typeof schema.additionalProperties === "object"
    ? portabilityFaults(schema.additionalProperties, `${path}.*`)
    : []),
  ...Object.entries(schema.properties ?? {}).flatMap(([name, field]) =>
    portabilityFaults(field, `${path}.${name}`),
  ),
]
