// Finds where an unknown key belongs, when that is in another table.
import type { Problem } from "../lib/schema/codecs.ts"
import * as JsonShape from "../lib/schema/JsonShape.ts"
import { nearest } from "../lib/schema/nearest.ts"
import { SettingsSchema } from "./Settings.ts"

const anyName = "NAME"

const pathsIn = (shape: JsonShape.JsonShape): Array<Array<string>> =>
  JsonShape.alternatives(shape).flatMap(({ properties, additionalProperties: rest }) =>
    Object.entries({ ...properties, ...(typeof rest === "object" && { [anyName]: rest }) }).flatMap(
      ([key, inner]) => [[key], ...pathsIn(inner).map((path) => [key, ...path])],
    ),
  )

export const withRightTable = (problem: Problem): Problem => {
  if (!problem.message.startsWith("unknown field")) return problem
  const key = String(problem.path.at(-1))
  const paths = pathsIn(JsonShape.fromSchema(SettingsSchema, "error")).filter(
    (path) => path.at(-1) !== anyName,
  )
  const [name] = nearest(key, new Set(paths.flatMap((path) => path.slice(-1))), 1)
  // A guess within the same table stands, unless the key is spelled right for another.
  const hasGuess = problem.message.includes("did you mean")
  if (name === undefined || (hasGuess && name !== key)) return problem
  const places = paths
    .filter((path) => path.at(-1) === name)
    .map((path) => `"${path.join(".")}"${path.length === 1 ? " (above the first table)" : ""}`)
  const guess = hasGuess ? `${problem.message.slice(0, -1)} or` : "unknown field; did you mean"
  return { ...problem, message: `${guess} ${places.join(" or ")}?` }
}
