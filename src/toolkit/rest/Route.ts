// One route of our /api/v5: its `effect/http-api` endpoint, and the handler that HTTP and its tool share.
import * as Effect from "effect/Effect"
import * as HttpApiEndpoint from "effect/http-api/HttpApiEndpoint"
import * as HttpApiSchema from "effect/http-api/HttpApiSchema"
import * as OpenApi from "effect/http-api/OpenApi"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Call, Handled } from "../Call.ts"
import { checked } from "../Tool.ts"
import { type ErrorCode, invalidArguments, ToolError } from "../ToolError.ts"
import { describeProblems, jsonEncoder, lenientDecoder } from "../../lib/schema/codecs.ts"
import * as Field from "../../lib/schema/Field.ts"
import * as JsonShape from "../../lib/schema/JsonShape.ts"
import type { Answer, Method } from "./Operation.ts"

type Fields = Readonly<Record<string, Schema.Codec<unknown, unknown>>>

/** Inside `Effect.fnUntraced`, a part that the route leaves out is inferred as `never`, not as its default. */
type IfGiven<Part, Input> = [Part] extends [never] ? unknown : Input

export interface Route<R = never> {
  readonly method: Method
  /** Under `/api/v5`, with parameters as `{name}`. */
  readonly path: string
  readonly endpoint: HttpApiEndpoint.Top
  /** Set where the tool also gives structured content. */
  readonly outputSchema: JsonShape.JsonShape | undefined
  /** Takes a tool's arguments: the path's parameters, `query` and `body`. */
  readonly run: (args: unknown, call: Call) => Handled<Answer, R>
}

const ApiError = Schema.Struct({ code: Schema.String, message: Schema.String })

/** An error with EMQX's code, such as `apiError("not_found", "CLIENTID_NOT_FOUND", …)`. */
export const apiError = (
  code: ErrorCode,
  apiCode: string,
  message: string,
  next: string,
  status?: number,
): ToolError =>
  new ToolError({ code, apiCode, message, suggestions: [next], ...(status !== undefined && { status }) })

export const route = <
  Params extends Fields = {},
  Query extends Fields = {},
  Body = undefined,
  A = void,
  R = never,
>(options: {
  readonly method: Method
  readonly path: `/${string}`
  /** One sentence, for a model. */
  readonly description: string
  readonly params?: Params
  readonly query?: Query
  readonly body?: Schema.Codec<Body, unknown>
  /** Left out for a 204. A string is sent as plain text. */
  readonly success?: Schema.Codec<A, unknown>
  readonly status?: number | ((result: NoInfer<A>) => number)
  readonly structured?: boolean
  readonly handler: (
    input: NoInfer<
      IfGiven<Params, Schema.Struct.Type<Params>> &
        IfGiven<Query, { readonly query: Schema.Struct.Type<Query> }> &
        IfGiven<Body, { readonly body: Body }>
    >,
    call: Call,
  ) => Handled<NoInfer<A>, R>
}): Route<Exclude<R, Scope.Scope>> => {
  const { method, path, description, params, query, body, success, status = success ? 200 : 204 } = options
  const declared = typeof status === "number" ? status : 200
  const endpoint = HttpApiEndpoint.make(method as "POST")(
    `${method} ${path}`,
    path.replaceAll(/\{(\w+)\}/g, ":$1") as "/",
    {
      // The schemas describe values, not their text in a URL, which keeps a tool's integers integers.
      disableCodecs: true,
      params: params as never,
      query: query as never,
      payload: body as never,
      success: success ? success.pipe(HttpApiSchema.status(declared)) : HttpApiSchema.Empty(declared),
      error: ApiError.pipe(HttpApiSchema.status(400)),
    },
  ).annotateMerge(
    // Left alone, each operation would declare that it needs no key, and the page would send none.
    OpenApi.annotations({ description, transform: ({ security: _none, ...operation }) => operation }),
  )

  const input = Schema.Struct({
    ...params,
    ...(query && { query: Field.withDefault(Schema.Struct(query as Fields), {}, "The query.") }),
    ...(body && { body }),
  } as Fields)
  const decode = lenientDecoder(input)
  const encode = success && jsonEncoder(success)

  const run = (args: unknown, call: Call) => {
    const decoded = decode(args)
    if (Result.isFailure(decoded)) return Effect.fail(invalidArguments(describeProblems(decoded.failure)))
    return Effect.map(
      options.handler(decoded.success as Parameters<typeof options.handler>[0], call),
      (result): Answer => {
        const value = encode && checked(encode, result)
        return {
          status: typeof status === "number" ? status : status(result),
          ...(typeof value === "string"
            ? { type: "text", text: value }
            : { type: "json", text: value === undefined ? "" : JSON.stringify(value) }),
        }
      },
    )
  }
  const outputSchema = options.structured && success ? JsonShape.fromSchema(success, "ignore") : undefined
  return { method, path, endpoint: endpoint as unknown as HttpApiEndpoint.Top, outputSchema, run } as Route<
    Exclude<R, Scope.Scope>
  >
}
