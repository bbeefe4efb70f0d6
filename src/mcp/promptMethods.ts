// Prompts, and the completion of prompt and template arguments.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { quote } from "../lib/schema/nearest.ts"
import { Views } from "../runtime/Views.ts"
import type { Call, Client } from "../toolkit/Call.ts"
import { invalidParams } from "./jsonrpc.ts"
import { fieldsOf, listTtlMs, makeReader, type Method, ParamText, toRpcError, withParams } from "./Method.ts"

const GetParams = Schema.Struct({ name: Schema.String, arguments: Schema.optionalKey(Schema.Unknown) })

const CompleteParams = Schema.Struct({
  ref: Schema.Union([
    Schema.Struct({ type: Schema.Literal("ref/prompt"), name: Schema.String }),
    Schema.Struct({ type: Schema.Literal("ref/resource"), uri: ParamText }),
  ]),
  argument: Schema.Struct({ name: Schema.String, value: ParamText }),
  context: Schema.optionalKey(
    Schema.Struct({ arguments: Schema.optionalKey(Schema.Record(Schema.String, ParamText)) }),
  ),
})

const maxCompletions = 100

/** Candidates that start with the typed text come first, then those that hold it. */
const narrow = (candidates: ReadonlyArray<string>, typed: string) => {
  const wanted = typed.toLowerCase()
  const position = (candidate: string) => candidate.toLowerCase().indexOf(wanted)
  const values = [
    ...candidates.filter((each) => position(each) === 0),
    ...candidates.filter((each) => position(each) > 0),
  ]
  return {
    values: values.slice(0, maxCompletions),
    total: values.length,
    hasMore: values.length > maxCompletions,
  }
}

export const make = Effect.gen(function* () {
  const views = yield* Views
  const runRead = yield* makeReader

  const findPrompt = (client: Client, name: string) =>
    views.of(client).prompts.find(({ item }) => item.descriptor.name === name)

  const findTemplate = (client: Client, uri: string) =>
    views
      .of(client)
      .resources.find(({ item }) => "uriTemplate" in item.descriptor && item.descriptor.uriTemplate === uri)

  const list: Method = (_, { client }, revision) => {
    const prompts = views.of(client).prompts.map(({ item }) => item.descriptor)
    return Effect.succeed(revision.result(fieldsOf({ prompts }), listTtlMs))
  }

  const get = withParams(GetParams, ({ name, arguments: args }, request, revision) => {
    const source = findPrompt(request.client, name)
    if (source === undefined)
      return Effect.fail(invalidParams(`Unknown prompt ${quote(name)}; see prompts/list`))
    const { description } = source.item.descriptor
    const rendered = runRead(
      request,
      source,
      (call) => source.item.prepare(args, call),
      (messages) => revision.result(fieldsOf({ description, messages })),
    )
    return Effect.mapError(rendered, (error) => toRpcError(error))
  })

  const complete = withParams(CompleteParams, ({ ref, argument, context }, request, revision) => {
    const source =
      ref.type === "ref/prompt" ? findPrompt(request.client, ref.name) : findTemplate(request.client, ref.uri)
    if (source === undefined) return Effect.fail(invalidParams("ref names no prompt or resource template"))
    const typed = { ...argument, others: context?.arguments ?? {} }
    const prepare = (call: Call) =>
      Effect.succeed({
        run: () => source.item.complete?.(typed, call) ?? Effect.succeed([]),
        // The caller's view has this source, and a completer does its own filtering.
        touched: () => "nothing" as const,
      })
    const completed = runRead(request, source, prepare, (candidates) =>
      revision.result(fieldsOf({ completion: narrow(candidates, argument.value) })),
    )
    return Effect.mapError(completed, (error) => toRpcError(error))
  })

  return { list, get, complete }
})
