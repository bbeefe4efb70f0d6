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
}

type Node = Readonly<Record<string, unknown>>

const asNode = (value: unknown): Node => (Predicate.isObject(value) ? value : {})
const asList = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])

const longestText = 200
const mostReferences = 16

/** The first sentence of a description, without markup. */
const brief = (...texts: ReadonlyArray<unknown>): string => {
  const [line = ""] =
    (texts.find((text) => typeof text === "string" && text.trim() !== "") as string | undefined)
      ?.trim()
      .split(/<\/?br\s*\/?>|\n\s*\n/) ?? []
  const plain = line
    .replaceAll(/<\/?\w+>/g, "")
    .replaceAll(/\s+/g, " ")
    .trim()
  return plain.length <= longestText
    ? plain
    : (/^.{20,200}?\.(?= )/.exec(plain)?.[0] ?? `${plain.slice(0, longestText).toWellFormed()}…`)
}

/** Inlines references and shortens descriptions. Past `depth` levels, objects keep only their type. */
const makeReader = (document: Node) => {
  const follow = (value: unknown, hops = 0): Node => {
    const { $ref, allOf, ...own } = asNode(value)
    if (hops > mostReferences) return {}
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
      ...plain
    } = follow(value)
    const members = nesting < mostReferences ? asList(anyOf ?? oneOf) : []
    const text = brief(description, desc)
    const fields =
      depth > 0 && properties !== undefined
        ? Record.filter(asNode(properties), (field) => asNode(field).deprecated !== true)
        : undefined
    const bounds = Record.filter(
      plain,
      (bound, key) =>
        !(/^m..imum$/.test(key) && (typeof bound !== "number" || Math.abs(bound) >= Number.MAX_SAFE_INTEGER)),
    )
    return {
      ...bounds,
      ...(text !== "" && { description: text }),
      ...(properties !== undefined && { type: "object" }),
      ...(members.length > 0 && { anyOf: members.map((member) => shape(member, depth, nesting + 1)) }),
      ...(items !== undefined && nesting < mostReferences && { items: shape(items, depth, nesting + 1) }),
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
const mostBodyCharacters = 6000
const deepestBody = 5

export const operationsOf = (document: unknown): Array<Operation> => {
  const { follow, shape } = makeReader(asNode(document))

  const boundedShape = (schema: unknown) => {
    let fitting = shape(schema, 0)
    for (let depth = 1; depth <= deepestBody; depth++) {
      const deeper = shape(schema, depth)
      if (JSON.stringify(portable(deeper)).length > mostBodyCharacters) break
      fitting = deeper
    }
    return fitting
  }

  const read = (path: string, method: Method, item: Node, operation: Node): Operation => {
    const parameters = [...asList(item.parameters), ...asList(operation.parameters)].map((parameter) =>
      follow(parameter),
    )
    const fieldOf = (parameter: Node) =>
      shape(
        {
          ...follow(parameter.schema),
          ...(parameter.description !== undefined && { description: parameter.description }),
        },
        1,
      )
    const inQuery = parameters.filter((parameter) => parameter.in === "query")
    const requestBody = follow(operation.requestBody)
    const content = asNode(requestBody.content)
    const contentType = "application/json" in content ? "application/json" : Object.keys(content)[0]
    const pathNames = [...path.matchAll(/\{([^}]+)\}/g)].map(([, name = ""]) => name)
    return {
      method,
      path,
      summary: brief(operation.description, operation.summary),
      pathFields: Object.fromEntries(
        pathNames.map((name) => [
          name,
          fieldOf(parameters.find((each) => each.in === "path" && each.name === name) ?? {}),
        ]),
      ),
      query:
        inQuery.length === 0
          ? undefined
          : {
              type: "object",
              properties: Object.fromEntries(
                inQuery.map((parameter) => [String(parameter.name), fieldOf(parameter)]),
              ),
              required: inQuery
                .filter((parameter) => parameter.required === true)
                .map((parameter) => String(parameter.name)),
              additionalProperties: false,
            },
      body:
        contentType === undefined
          ? undefined
          : {
              contentType,
              shape: boundedShape(asNode(content[contentType]).schema),
              required: requestBody.required === true,
            },
    }
  }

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
          : read(isPrefixed ? path.slice(apiPrefix.length) : path, method, asNode(item), asNode(operation))
      }),
    )
}
