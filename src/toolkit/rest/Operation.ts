// Reads the operations of an OpenAPI document, ours or a broker's.
import * as JsonPointer from "effect/JsonPointer"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import type { JsonShape } from "../../lib/schema/JsonShape.ts"
import { portable } from "../../lib/schema/portable.ts"

export const methods = ["GET", "POST", "PUT", "PATCH", "DELETE"] as const
export type Method = (typeof methods)[number]

export const apiPrefix = "/api/v5"

export interface Operation {
  readonly method: Method
  /** Under `/api/v5`, with parameters as `{name}`. */
  readonly path: string
  readonly summary: string
  readonly pathFields: Readonly<Record<string, JsonShape>>
  readonly query: JsonShape | undefined
  readonly body:
    | { readonly contentType: string; readonly shape: JsonShape; readonly required: boolean }
    | undefined
}

/** A successful HTTP answer. `text` is base64 for the type `binary`. */
export interface Answer {
  readonly status: number
  readonly type: "json" | "text" | "binary"
  readonly text: string
  readonly contentType?: string
  /** What a 204 has to say. It goes in a header, so it is fixed ASCII text. */
  readonly warning?: string | undefined
}

type Node = Readonly<Record<string, unknown>>

const asNode = (value: unknown): Node => (Predicate.isObject(value) ? value : {})
const asList = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])

const maxDescriptionLength = 200
const maxReferences = 16

/** The first paragraph of a description, without markup, cut at a sentence if it is long. */
const shortDescription = (...texts: ReadonlyArray<unknown>): string => {
  const [line = ""] =
    (texts.find((text) => typeof text === "string" && text.trim() !== "") as string | undefined)
      ?.trim()
      .split(/<\/?br\s*\/?>|\n\s*\n/) ?? []
  const text = line
    .replaceAll(/<\/?\w+>/g, "")
    .replaceAll(/\s+/g, " ")
    .trim()
  return text.length <= maxDescriptionLength
    ? text
    : (/^.{20,200}?\.(?= )/.exec(text)?.[0] ?? `${text.slice(0, maxDescriptionLength).toWellFormed()}…`)
}

/** Inlines references and shortens descriptions. Past `depth` levels, objects keep only their type. */
const makeReader = (document: Node) => {
  const follow = (value: unknown, hops = 0): Node => {
    const { $ref, allOf, ...own } = asNode(value)
    if (hops > maxReferences) return {}
    const steps = typeof $ref === "string" && $ref.startsWith("#/") ? $ref.slice(2).split("/") : undefined
    const target =
      steps &&
      follow(
        steps.reduce<unknown>((node, step) => asNode(node)[JsonPointer.unescapeToken(step)], document),
        hops + 1,
      )
    return Object.assign({ ...target }, ...asList(allOf).map((part) => follow(part, hops + 1)), own)
  }

  const shape = (value: unknown, depth: number, nesting = 0): JsonShape => {
    const {
      properties,
      items,
      anyOf,
      oneOf,
      additionalProperties: rest,
      required,
      description,
      desc,
      ...otherKeywords
    } = follow(value)
    const members = nesting < maxReferences ? asList(anyOf ?? oneOf) : []
    const text = shortDescription(description, desc)
    const fields =
      depth > 0 && properties !== undefined
        ? Record.filter(asNode(properties), (field) => asNode(field).deprecated !== true)
        : undefined
    const bounds = Record.filter(
      otherKeywords,
      (bound, key) =>
        !(
          /^(minimum|maximum)$/.test(key) &&
          (typeof bound !== "number" || Math.abs(bound) >= Number.MAX_SAFE_INTEGER)
        ),
    )
    return {
      ...bounds,
      ...(text !== "" && { description: text }),
      ...(properties !== undefined && { type: "object" }),
      ...(members.length > 0 && { anyOf: members.map((member) => shape(member, depth, nesting + 1)) }),
      ...(items !== undefined && nesting < maxReferences && { items: shape(items, depth, nesting + 1) }),
      ...(fields && {
        properties: Record.map(fields, (field) => shape(field, depth - 1)),
        required: asList(required).filter(
          (name): name is string => typeof name === "string" && name in fields,
        ),
      }),
      ...(depth > 0 &&
        rest !== undefined && {
          additionalProperties: Predicate.isObject(rest) ? shape(rest, depth - 1) : rest === true,
        }),
    }
  }
  return { follow, shape }
}

/** A body's schema loses its deepest levels until it is about this small. The broker still checks all of it. */
const maxBodyCharacters = 6000
const maxBodyDepth = 5

type Reader = ReturnType<typeof makeReader>

const bodyShape = ({ shape }: Reader, schema: unknown) => {
  let fitting = shape(schema, 0)
  for (let depth = 1; depth <= maxBodyDepth; depth++) {
    const deeper = shape(schema, depth)
    if (JSON.stringify(portable(deeper)).length > maxBodyCharacters) break
    fitting = deeper
  }
  return fitting
}

const readBody = (reader: Reader, operation: Node): Operation["body"] => {
  const requestBody = reader.follow(operation.requestBody)
  const content = asNode(requestBody.content)
  const contentType = "application/json" in content ? "application/json" : Object.keys(content)[0]
  if (contentType === undefined) return undefined
  const shape = bodyShape(reader, asNode(content[contentType]).schema)
  return { contentType, shape, required: requestBody.required === true }
}

const parameterShape = ({ follow, shape }: Reader, { schema, description }: Node) =>
  shape({ ...follow(schema), ...(description !== undefined && { description }) }, 1)

const readQuery = (reader: Reader, parameters: ReadonlyArray<Node>): Operation["query"] => {
  const inQuery = parameters.filter((parameter) => parameter.in === "query")
  if (inQuery.length === 0) return undefined
  return {
    type: "object",
    properties: Object.fromEntries(
      inQuery.map((parameter) => [String(parameter.name), parameterShape(reader, parameter)]),
    ),
    required: inQuery.filter(({ required }) => required === true).map(({ name }) => String(name)),
    additionalProperties: false,
  }
}

const readPathFields = (reader: Reader, path: string, parameters: ReadonlyArray<Node>) =>
  Object.fromEntries(
    [...path.matchAll(/\{([^}]+)\}/g)].map(([, name = ""]) => {
      const declared = parameters.find((parameter) => parameter.in === "path" && parameter.name === name)
      return [name, parameterShape(reader, declared ?? {})]
    }),
  )

const readOperation = (
  reader: Reader,
  path: string,
  method: Method,
  pathItem: Node,
  operation: Node,
): Operation => {
  const parameters = [...asList(pathItem.parameters), ...asList(operation.parameters)].map((parameter) =>
    reader.follow(parameter),
  )
  return {
    method,
    path,
    summary: shortDescription(operation.description, operation.summary),
    pathFields: readPathFields(reader, path, parameters),
    query: readQuery(reader, parameters),
    body: readBody(reader, operation),
  }
}

export const operationsOf = (document: unknown): Array<Operation> => {
  const reader = makeReader(asNode(document))
  // EMQX leaves the prefix to `servers`. Paths outside it, in a document that has it, are another API's.
  const paths = Object.entries(asNode(asNode(document).paths))
  const isPrefixed = !String(asNode(asList(asNode(document).servers)[0]).url).endsWith(apiPrefix)
  return paths
    .filter(([path]) => !isPrefixed || path.startsWith(`${apiPrefix}/`))
    .flatMap(([path, item]) =>
      methods.flatMap((method) => {
        const operation = asNode(item)[method.toLowerCase()]
        return operation === undefined
          ? []
          : readOperation(
              reader,
              isPrefixed ? path.slice(apiPrefix.length) : path,
              method,
              asNode(item),
              asNode(operation),
            )
      }),
    )
}
