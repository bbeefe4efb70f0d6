// A tool's path and query arguments, checked and encoded so that no value can change the route.
import * as Predicate from "effect/Predicate"
import { coercer, type Problem } from "../../../lib/schema/coerce.ts"
import { alternatives, type JsonShape } from "../../../lib/schema/JsonShape.ts"
import { apiPrefix, type Operation } from "../../../toolkit/rest/Operation.ts"
import type { Arguments } from "../../../toolkit/rest/tools.ts"

const isScalar = (value: unknown) => ["string", "number", "boolean"].includes(typeof value)

/** What the shape expects, if the value is something else. */
const mismatch = (shape: JsonShape, value: unknown): string | undefined => {
  const { type, items = {}, minimum, maximum } = shape
  if (type === "array")
    return Array.isArray(value)
      ? value
          .values()
          .map((item) => expectation(items, item))
          .find(Boolean)
      : "a list"
  if (shape.enum)
    return isScalar(value) && shape.enum.map(String).includes(String(value))
      ? undefined
      : `one of ${shape.enum.join(", ")}`
  if (type === "boolean") return typeof value === "boolean" ? undefined : "true or false"
  if (type !== "integer" && type !== "number")
    return isScalar(value) && String(value).isWellFormed() ? undefined : "well-formed text"
  if (typeof value !== "number") return type === "integer" ? "an integer" : "a number"
  if (type === "integer" && !Number.isSafeInteger(value)) return "an integer below 2^53"
  if (value < Number(minimum)) return `at least ${minimum}`
  return value > Number(maximum) ? `at most ${maximum}` : undefined
}

const expectation = (shape: JsonShape, value: unknown): string | undefined => {
  const expected = alternatives(shape)
    .filter((option) => option.type !== "null")
    .map((option) => mismatch(option, value))
  return expected.includes(undefined) ? undefined : [...new Set(expected)].join(" or ")
}

const valueProblem = (shape: JsonShape, value: unknown, required: boolean) => {
  if (Predicate.isNullish(value)) return required ? "required" : undefined
  const expected = expectation(shape, value)
  return expected ? `expected ${expected}` : undefined
}

const isParameter = (segment: string) => segment.startsWith("{")

const pathEncoder = ({ path, pathFields }: Operation, allPaths: ReadonlyArray<string>) => {
  const template = path.split("/")
  const coerce = coercer({ type: "object", properties: pathFields })
  const siblings = allPaths
    .map((other) => other.split("/"))
    .filter(({ length }) => length === template.length)

  return (args: Arguments, problems: Array<Problem>) => {
    const found: Array<Problem> = []
    const values = coerce(args, [], found) as Arguments
    const outOfBounds = found.filter(({ isTooLarge }) => isTooLarge)
    problems.push(...outOfBounds)
    if (outOfBounds.length > 0) return ""
    const textOf = (name: string) => (isScalar(values[name]) ? String(values[name]) : "")
    for (const [name, shape] of Object.entries(pathFields)) {
      const message =
        valueProblem(shape, values[name], true) ??
        (/^\.{0,2}$/.test(textOf(name)) ? 'a path can\'t carry an empty value, "." or ".."' : undefined)
      if (message) problems.push({ path: [name], message })
    }
    const segments = template.map((segment) =>
      segment.replaceAll(/\{([^}]+)\}/g, (_, name: string) =>
        encodeURIComponent(textOf(name).toWellFormed()),
      ),
    )
    // Routers choose by path before method, so a sibling counts whatever its methods are.
    for (const sibling of siblings) {
      if (!sibling.every((segment, at) => isParameter(segment) || segment === segments[at])) continue
      const ambiguous = template.find((segment, at) => isParameter(segment) && sibling[at] === segments[at])
      if (ambiguous !== undefined)
        problems.push({
          path: [ambiguous.slice(1, -1)],
          message: `this value would select ${sibling.join("/")}`,
        })
    }
    return apiPrefix + segments.join("/")
  }
}

const queryEncoder = ({ properties = {}, required = [] }: JsonShape, defaults: Arguments) => {
  const coerce = coercer({ type: "object", properties, additionalProperties: false })
  return (given: unknown, problems: Array<Problem>) => {
    const query = coerce(given ?? {}, ["query"], problems)
    if (problems.some(({ isTooLarge }) => isTooLarge)) return ""
    if (!Predicate.isObject(query)) {
      problems.push({ path: ["query"], message: "expected object" })
      return ""
    }
    const pairs = Object.entries(properties).flatMap(([name, shape]) => {
      const value = query[name] ?? defaults[name]
      // EMQX says this in prose alone. Its other lists repeat the parameter.
      const byCommas = /comma.separated/i.test(shape.description ?? "")
      const isList = byCommas && typeof value === "string" && expectation(shape, value) !== undefined
      const message = valueProblem(shape, isList ? value.split(",") : value, required.includes(name))
      if (message) problems.push({ path: ["query", name], message })
      if (message || value === undefined) return []
      const items = [value].flat().map((item) => encodeURIComponent(String(item)))
      return (byCommas ? [items.join(",")] : items).map((item) => `${encodeURIComponent(name)}=${item}`)
    })
    return pairs.length === 0 ? "" : `?${pairs.join("&")}`
  }
}

/** The encoder's result must not be sent if it added to `problems`. */
export const targetEncoder = (
  operation: Operation,
  allPaths: ReadonlyArray<string>,
  defaults: Arguments = {},
) => {
  const path = pathEncoder(operation, allPaths)
  const query = queryEncoder(operation.query ?? {}, defaults)
  return (args: Arguments, problems: Array<Problem>): string =>
    path(args, problems) + query(args.query, problems)
}
