// Decoders and encoders, compiled once and run on every call.
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaParser from "effect/SchemaParser"
import { hasAtMostValues } from "./bounds.ts"
import { coercer, maxProblems, type Problem } from "./coerce.ts"
import * as JsonShape from "./JsonShape.ts"
import { quote } from "./nearest.ts"

export type { Problem }

export type Parse<A> = (input: unknown) => Result.Result<A, ReadonlyArray<Problem>>

// The formatter passes on nothing but a message, so this one marks a missing key.
const missingKey = "required"

const formatIssue = SchemaIssue.makeFormatterStandardSchemaV1({
  leafHook: (issue) => (issue._tag === "MissingKey" ? missingKey : SchemaIssue.defaultLeafHook(issue)),
})

const problemsOf = (issue: SchemaIssue.Issue): Array<Problem> =>
  formatIssue(issue).issues.map(({ path = [], message }) => ({
    path: path.map((step) => (typeof step === "object" ? step.key : step)),
    message: message.replace(/^Expected/, "expected"),
    ...(message === missingKey && { isMissing: true }),
  }))

/** Of a larger input only the first error is found, since each one costs time and memory. */
const maxValuesFullyChecked = 500

export const decoder = <A>(schema: Schema.Codec<A, unknown>): Parse<A> => {
  SchemaJITCompiler.enable(schema.ast)
  const parse = SchemaParser.decodeUnknownResult(schema)
  return (input) => {
    const result = parse(input)
    // Gathering every error is slower, so only bad input pays for it.
    const gathersAll = Result.isFailure(result) && hasAtMostValues(input, maxValuesFullyChecked)
    return Result.mapError(gathersAll ? parse(input, { errors: "all" }) : result, problemsOf)
  }
}

/** Validates a value and gives its JSON form. */
export const jsonEncoder = <A>(schema: Schema.Codec<A, unknown>): Parse<Schema.Json> =>
  decoder(Schema.flip(Schema.toCodecJson(schema)))

/** Decodes JSON as untidy clients write it, and reports every bad field at once. */
export const lenientDecoder = <A>(
  schema: Schema.Codec<A, unknown>,
  shape = JsonShape.fromSchema(schema, "error"),
): Parse<A> => {
  const tidy = coercer(shape)
  const decode = decoder(Schema.toCodecJson(schema))
  return (input) => {
    const problems: Array<Problem> = []
    const tidied = tidy(input, [], problems)
    if (problems.length === 0) return decode(tidied)
    if (problems.length >= maxProblems || problems.some(({ isTooLarge }) => isTooLarge))
      return Result.fail(problems)
    const result = decode(tidied)
    return Result.fail(Result.isFailure(result) ? problems.concat(result.failure) : problems)
  }
}

const maxProblemsShown = 25

export const pathText = (path: ReadonlyArray<PropertyKey>): string =>
  path.map((step) => (/^[\w-]{1,120}$/.test(String(step)) ? String(step) : quote(String(step)))).join(".")

export const describeProblems = (problems: ReadonlyArray<Problem>): string => {
  const lines = problems
    .slice(0, maxProblemsShown)
    .map(({ path, message }) => (path.length === 0 ? message : `${pathText(path)}: ${message}`))
  const more = problems.length - maxProblemsShown
  if (more > 0) lines.push(`and ${problems.length >= maxProblems ? "many" : more} more`)
  return [...new Set(lines)].join("; ")
}
