// Finds where an unknown key belongs, when that is in another table.
import type { Problem } from "../lib/schema/codecs.ts"
import * as JsonShape from "../lib/schema/JsonShape.ts"
import { nearest } from "../lib/schema/nearest.ts"

const anyName = "NAME"

const pathsIn = (shape: JsonShape.JsonShape): Array<Array<string>> =>
  JsonShape.alternatives(shape).flatMap(({ properties, additionalProperties: rest }) =>
    Object.entries({ ...properties, ...(typeof rest === "object" && { [anyName]: rest }) }).flatMap(
      ([key, inner]) => [[key], ...pathsIn(inner).map((path) => [key, ...path])],
    ),
  )

export const withRightTable = (settings: JsonShape.JsonShape, problem: Problem): Problem => {
  if (problem.unknownField === undefined) return problem
  const { guess } = problem.unknownField
  const key = String(problem.path.at(-1))
  const paths = pathsIn(settings).filter((path) => path.at(-1) !== anyName)
  const [name] = nearest(key, new Set(paths.flatMap((path) => path.slice(-1))), 1)
  // A guess within the same table stands, unless the key is spelled right for another.
  if (name === undefined || (guess !== undefined && name !== key)) return problem
  const places = paths
    .filter((path) => path.at(-1) === name)
    .map((path) => `"${path.join(".")}"${path.length === 1 ? " (above the first table)" : ""}`)
  const guesses = guess === undefined ? places : [`"${guess}"`, ...places]
  return { ...problem, message: `unknown field; did you mean ${guesses.join(" or ")}?` }
}
