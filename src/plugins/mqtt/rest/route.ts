import * as Route from "../../../toolkit/rest/Route.ts"
import { type ErrorCode, ToolError } from "../../../toolkit/ToolError.ts"
import { policyOf } from "./policy.ts"
import { touchesOf } from "./touches.ts"

/** A route of the EMQX-style API, whose scope, toolset and `touches` follow from its method and path. */
export const route = <
  Params extends Route.Fields = {},
  Query extends Route.Fields = {},
  Body = undefined,
  A = void,
  R = never,
>(
  options: Route.Options<Params, Query, Body, A, R>,
) => Route.make<Params, Query, Body, A, R>({ touches: touchesOf(options), ...options, ...policyOf(options) })

/** An error with EMQX's code, such as `apiError("not_found", "CLIENTID_NOT_FOUND", …)`. */
export const apiError = (
  code: ErrorCode,
  apiCode: string,
  message: string,
  next: string,
  status?: number,
): ToolError =>
  new ToolError({ code, apiCode, message, suggestions: [next], ...(status !== undefined && { status }) })

export const noSuchClient = apiError(
  "not_found",
  "CLIENTID_NOT_FOUND",
  "no client or session has this id",
  "List the clients, with like_clientid to search.",
)
