// The one derivation from operations to tools.
import { isUtf8 } from "node:buffer"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import type { Call, Handled } from "../Call.ts"
import { text } from "../Content.ts"
import { isEncodedBase64 } from "../Payload.ts"
import * as Tool from "../Tool.ts"
import { invalidArguments } from "../ToolError.ts"
import * as Toolset from "../Toolset.ts"
import type { JsonShape } from "../../lib/schema/JsonShape.ts"
import { type Answer, apiPrefix, type Operation } from "./Operation.ts"
import {
  exclusionOf,
  groupOf,
  isDestructive,
  publishes,
  scopeOf,
  toolName,
} from "../../plugins/mqtt/rest/policy.ts"
import { carriesMarker, markerProblem } from "../Redact.ts"

/** A tool's arguments, not yet checked. `body_base64` has become `body`: bytes, or text where it can be. */
export type Arguments = Readonly<Record<string, unknown>>

export interface Binding {
  readonly operation: Operation
  readonly run: (args: Arguments, call: Call) => Handled<Answer, never>
  readonly outputSchema?: JsonShape | undefined
}

export const inputShape = ({ pathFields, query, body }: Operation): JsonShape => ({
  type: "object",
  properties: {
    ...Record.map(pathFields, (field, name) => ({
      description: field.description ?? `The ${name}.`,
      ...(field.type === "string" && field),
      ...(field.type === "boolean" && { enum: ["true", "false"] }),
      type: "string",
    })),
    ...(query && { query: { description: "Query parameters.", ...query } }),
    ...(body && {
      body: {
        description: "The request body.",
        ...body.shape,
        ...(body.contentType.startsWith("text/") && { type: "string" }),
      },
      body_base64: { type: "string", description: "The body's bytes, in place of body." },
    }),
  },
  required: [...Object.keys(pathFields), ...(query?.required?.length ? ["query"] : [])],
  additionalProperties: false,
})

const withOneBody = (args: unknown) => {
  const given = Tool.argumentsObject(args)
  if (given === undefined) return invalidArguments("expected an object")
  const { body_base64: encoded, ...rest } = given
  if (Predicate.isNullish(encoded)) return rest
  if (Predicate.isNotNullish(rest.body)) return invalidArguments("give body or body_base64, not both")
  if (!isEncodedBase64(encoded)) return invalidArguments("body_base64: expected padded base64")
  const bytes = Buffer.from(encoded, "base64")
  return { ...rest, body: isUtf8(bytes) ? bytes.toString() : bytes }
}

const markerRefusal = invalidArguments(
  `body: ${markerProblem}`,
  "Put the real value there, or leave that field out.",
)

const toOutput = (answer: Answer, structured: boolean): Tool.Output => {
  const { status, type, contentType } = answer
  const shown =
    type === "binary"
      ? JSON.stringify({ content_type: contentType, base64: answer.text })
      : answer.text || JSON.stringify({ status })
  return { content: [text(shown)], ...(structured && { structuredJson: shown }), answer }
}

const toTool = ({ operation, run, outputSchema }: Binding, name: string) => {
  const route = `${operation.method} ${apiPrefix}${operation.path}`
  const mayHoldMarker = publishes(operation)
  return Tool.fromJsonSchema({
    name,
    description: operation.summary ? `${operation.summary} (${route})` : route,
    scope: scopeOf(operation),
    access: operation.method === "GET" ? "read" : "write",
    hints: {
      destructive: isDestructive(operation),
      idempotent: operation.method !== "POST" && operation.method !== "PATCH",
    },
    inputSchema: inputShape(operation),
    outputSchema,
    run: (given, call) => {
      const args = withOneBody(given)
      if (args instanceof Error) return Effect.fail(args)
      if (!mayHoldMarker && carriesMarker(args.body)) return Effect.fail(markerRefusal)
      return Effect.map(run(args, call), (answer) => toOutput(answer, outputSchema !== undefined))
    },
  })
}

export const toolsetsOf = (bindings: ReadonlyArray<Binding>): Array<Toolset.Toolset> => {
  const included = bindings.filter(({ operation }) => exclusionOf(operation) === undefined)
  // Two paths that differ only in punctuation would share a name; the first keeps it.
  const named = new Map(included.toReversed().map((binding) => [toolName(binding.operation), binding]))
  const status = named.get("get_api_v5_status")
  if (status !== undefined) named.set("get_status", status)
  const sorted = [...named].toSorted(([a], [b]) => (a < b ? -1 : 1))
  return [...Map.groupBy(sorted, ([, binding]) => groupOf(binding.operation).name).values()].flatMap(
    (members) =>
      members.slice(0, 1).map(([, first]) =>
        Toolset.make({
          ...groupOf(first.operation),
          tools: members.map(([name, binding]) => toTool(binding, name)),
        }),
      ),
  )
}
