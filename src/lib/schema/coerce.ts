// Tidies what clients and environment variables really send, guided by the declared shape.
// Whatever can't be tidied is left as it is, for the Schema to report.
import * as Predicate from "effect/Predicate"
import { alternatives, type JsonShape } from "./JsonShape.ts"
import { nearest } from "./nearest.ts"
import { maxNesting, nestsDeeperThan } from "./nesting.ts"

export interface Problem {
  readonly path: ReadonlyArray<PropertyKey>
  readonly message: string
  /** Set if a required field was left out. */
  readonly isMissing?: boolean
  /** Set if the shape has no such field. `guess` is a known one with a similar name. */
  readonly unknownField?: { readonly guess: string | undefined }
}

export type Coercer = (value: unknown, path: Array<PropertyKey>, problems: Array<Problem>) => unknown

const keep: Coercer = (value) => value

const jsonType = (value: unknown) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value)

const parsedOr = (text: string): unknown => {
  try {
    const parsed: unknown = JSON.parse(text)
    return nestsDeeperThan(parsed, maxNesting) ? text : parsed
  } catch {
    return text
  }
}

const unknownField = (name: string, known: ReadonlyArray<string>) => {
  const [guess] = nearest(name, known, 1)
  const accepted = known.length === 0 ? "none is accepted" : `known: ${known.join(", ")}`
  const message = `unknown field; ${guess === undefined ? accepted : `did you mean "${guess}"?`}`
  return { message, unknownField: { guess } }
}

const objectCoercer = (shape: JsonShape, only: boolean): Coercer => {
  const fields = new Map(
    Object.entries(shape.properties ?? {}).map(([name, field]) => [name, coercer(field)]),
  )
  const required = new Set(shape.required)
  const known = [...fields.keys()]
  const open = shape.additionalProperties
  const rest = open === false ? undefined : typeof open === "object" ? coercer(open) : keep
  return (value, path, problems) => {
    if (!Predicate.isObject(value)) {
      // Effect's empty Struct takes anything but null.
      if (known.length === 0 && rest === undefined && only)
        problems.push({ path: [...path], message: "expected object" })
      return value
    }
    const result: Record<string, unknown> = {}
    for (const name of Object.keys(value)) {
      const declared = fields.get(name)
      if (declared !== undefined && value[name] === null && !required.has(name)) continue
      const field = declared ?? rest
      path.push(name)
      if (field === undefined) problems.push({ path: [...path], ...unknownField(name, known) })
      else if (name === "__proto__") problems.push({ path: [...path], message: "this name is not allowed" })
      else result[name] = field(value[name], path, problems)
      path.pop()
    }
    return result
  }
}

const arrayCoercer = (shape: JsonShape): Coercer => {
  const item = shape.items === undefined ? keep : coercer(shape.items)
  return (value, path, problems) => {
    if (!Array.isArray(value)) return value
    return value.map((element, index) => {
      path.push(index)
      const tidied = item(element, path, problems)
      path.pop()
      return tidied
    })
  }
}

export const coercer = (shape: JsonShape): Coercer => {
  const options = alternatives(shape)
  if (options.some((option) => option.type === undefined)) return keep
  const types = new Set(options.map((option) => (option.type === "integer" ? "number" : option.type)))
  // With several alternatives of one type, only the Schema can tell which was meant.
  const inside = (type: string, make: (shape: JsonShape) => Coercer) => {
    const [only, another] = options.filter((option) => option.type === type)
    return only === undefined || another !== undefined ? keep : make(only)
  }
  const object = inside("object", (option) => objectCoercer(option, types.size === 1))
  const array = inside("array", arrayCoercer)
  if (types.size === 1 && types.has("string")) return keep

  return (given, path, problems) => {
    let value = given
    if (typeof given === "string" && !types.has("string")) {
      const parsed = parsedOr(given)
      if (types.has(jsonType(parsed))) value = parsed
    }
    if (value !== null && types.has("array") && !types.has(jsonType(value))) value = [value]
    return Array.isArray(value) && types.has("array")
      ? array(value, path, problems)
      : object(value, path, problems)
  }
}
