// What the handlers of MCP methods share.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { defaultBounds } from "../lib/schema/bounds.ts"
import { decoder, describeProblems } from "../lib/schema/codecs.ts"
import type { Registration } from "../runtime/View.ts"
import { type Call, mapPrepared, type Prepare, type Request } from "../toolkit/Call.ts"
import { Pipeline } from "../toolkit/Pipeline.ts"
import type { ToolError } from "../toolkit/ToolError.ts"
import { codes, invalidParams, type Params, RpcError } from "./jsonrpc.ts"
import type { Revision } from "./revisions.ts"

/** Gives the result as JSON text. */
export type Method = (
  params: Params,
  request: Request,
  revision: Revision,
) => Effect.Effect<string, RpcError, Scope.Scope>

/** How long a client may keep a list. A key's rights can change, so not for long. */
export const listTtlMs = 60_000

/** A URI, or a value being completed, has the bound of an argument. */
export const ParamText = Schema.String.check(Schema.isMaxLength(defaultBounds.maxLength))

export const withParams = <A>(
  schema: Schema.Codec<A, unknown>,
  handle: (params: A, request: Request, revision: Revision) => ReturnType<Method>,
): Method => {
  const decode = decoder(schema)
  return (params, request, revision) => {
    const decoded = decode(params)
    return Result.isSuccess(decoded)
      ? handle(decoded.success, request, revision)
      : Effect.fail(invalidParams(`Invalid params: ${describeProblems(decoded.failure)}`))
  }
}

/** An object's JSON text without its braces. */
export const fieldsOf = (value: object): string => JSON.stringify(value).slice(1, -1)

/** Outside tools, a failure is a protocol error that carries the tool error's fields. */
export const toRpcError = (error: ToolError, code = error.wire.code): RpcError =>
  new RpcError({
    code:
      error.code === "invalid_arguments" || error.code === "not_found" ? codes.invalidParams : codes.internal,
    message: error.message,
    data: { ...error.wire, code },
  })

/** Gives the function that sends a resource read, prompt or completion through the pipeline, for its JSON text. */
export const makeReader = Effect.map(
  Pipeline,
  (pipeline) =>
    <A>(
      request: Request,
      { services, toolset }: Registration,
      prepare: (call: Call) => Prepare<A, unknown>,
      toText: (result: A) => string,
    ) =>
      Effect.map(
        pipeline.read(request, {
          services,
          maxResultBytes: toolset.maxResultBytes,
          prepare: (call) => mapPrepared(prepare(call), (result) => ({ text: toText(result) })),
        }),
        (reply) => reply.text,
      ),
)
