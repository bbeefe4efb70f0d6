import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { quote } from "../lib/schema/nearest.ts"
import { Views } from "../runtime/Views.ts"
import type { ErrorCode } from "../toolkit/ToolError.ts"
import { invalidParams, RpcError } from "./jsonrpc.ts"
import { fieldsOf, listTtlMs, makeReader, ParamText, toRpcError, withParams } from "./Method.ts"

const pageSize = 50

const ListParams = Schema.Struct({ cursor: Schema.optionalKey(Schema.NullOr(Schema.String)) })
const ReadParams = Schema.Struct({ uri: ParamText })

const failureCodes: Partial<Record<ErrorCode, string>> = {
  permission_denied: "resource_permission_denied",
  rate_limited: "resource_rate_limited",
  backend_timeout: "resource_query_timeout",
  cancelled: "resource_query_cancelled",
  backend_error: "resource_backend_unavailable",
}

const cursorAt = (offset: number) => Buffer.from(`v1:${offset}`).toString("base64url")

export const make = Effect.gen(function* () {
  const views = yield* Views
  const runRead = yield* makeReader

  const listing = (field: string, address: "uri" | "uriTemplate") =>
    withParams(ListParams, ({ cursor }, { client }, revision) => {
      const descriptors = views
        .of(client)
        .resources.filter(
          ({ item }) => address in item.descriptor && (item.listedFor?.(client.caller) ?? true),
        )
        .map(({ item }) => item.descriptor)
      const start = cursor ? descriptors.findIndex((_, offset) => cursorAt(offset) === cursor) : 0
      if (start < 0) return Effect.fail(invalidParams("The cursor is not valid; list again without one"))
      const end = start + pageSize
      const nextCursor = end < descriptors.length ? cursorAt(end) : undefined
      return Effect.succeed(
        revision.result(fieldsOf({ [field]: descriptors.slice(start, end), nextCursor }), listTtlMs),
      )
    })

  const read = withParams(ReadParams, ({ uri }, request, revision) => {
    const notFound = (reason: string) =>
      new RpcError({
        code: revision.resourceNotFoundCode,
        message: `Resource not found: ${reason}`,
        data: { uri },
      })
    for (const source of views.of(request.client).resources) {
      const prepare = source.item.match(uri)
      if (prepare === undefined) continue
      const serialize = (contents: unknown) => revision.result(fieldsOf({ contents: [contents] }), 0)
      const text = runRead(request, source, (call) => Effect.succeed(prepare(call)), serialize)
      return Effect.mapError(text, (error) =>
        error.code === "not_found" || error.code === "invalid_arguments"
          ? notFound([error.message, ...(error.suggestions ?? [])].join(". "))
          : toRpcError(error, failureCodes[error.code]),
      )
    }
    return Effect.fail(
      notFound(`${quote(uri)} matches nothing in resources/list or resources/templates/list`),
    )
  })

  return {
    list: listing("resources", "uri"),
    listTemplates: listing("resourceTemplates", "uriTemplate"),
    read,
  }
})
