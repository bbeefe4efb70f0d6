import * as Schema from "effect/Schema"

/** Each code's default advice, and whether the same call may succeed later. */
export const errorCodes = {
  invalid_arguments: {
    retryable: false,
    next: "Correct the arguments using the Tool input schema and retry.",
  },
  not_found: { retryable: false, next: "Check the name, or list what exists." },
  conflict: { retryable: false, next: "Choose another name, or read the current state first." },
  permission_denied: { retryable: false, next: "Ask an operator for a key with this right." },
  rate_limited: { retryable: true, next: "Wait briefly, then retry." },
  backend_error: { retryable: true, next: "Check that the broker is running and reachable, then retry." },
  backend_timeout: { retryable: true, next: "Retry; if it times out again, check the broker's health." },
  output_too_large: { retryable: false, next: "Ask for less, with a smaller limit or a narrower filter." },
  change_planning_disabled: { retryable: false, next: "Ask an operator to turn change planning on." },
  cancelled: { retryable: true, next: "Call again if the result is still needed." },
  internal_error: { retryable: false, next: "Report this to the operator; the service log has the cause." },
} as const

export type ErrorCode = keyof typeof errorCodes

const Problem = Schema.Struct({
  path: Schema.Array(Schema.PropertyKey),
  message: Schema.String,
  isMissing: Schema.optionalKey(Schema.Boolean),
})

/** The one failure of a tool, resource or prompt. Its text reaches the caller, so it holds no secret. */
export class ToolError extends Schema.TaggedError<ToolError>()("ToolError", {
  code: Schema.Literals(Object.keys(errorCodes) as Array<ErrorCode>),
  message: Schema.String,
  /** For invalid arguments: the message without its `invalid arguments:` prefix. */
  reason: Schema.optionalKey(Schema.String),
  /** For arguments that broke the input schema: what is wrong with each. Callers see only the message. */
  problems: Schema.optionalKey(Schema.Array(Problem)),
  /** What to do next. Defaults to the code's own advice. */
  suggestions: Schema.optionalKey(Schema.Array(Schema.String)),
  retryable: Schema.optionalKey(Schema.Boolean),
  retryAfterMs: Schema.optionalKey(Schema.Int),
  /** A management API's own code, which callers see in place of `code`. */
  apiCode: Schema.optionalKey(Schema.String),
  /** Its HTTP status there, if not the usual one for `code`. */
  status: Schema.optionalKey(Schema.Int),
}) {
  /** The fields that callers see. */
  get wire() {
    return {
      code: this.apiCode ?? this.code,
      retryable: this.retryable ?? errorCodes[this.code].retryable,
      message: this.message,
      suggestions: this.suggestions ?? [errorCodes[this.code].next],
      ...(this.retryAfterMs !== undefined && { retry_after_ms: this.retryAfterMs }),
    }
  }
}

export const invalidArguments = (reason: string, ...suggestions: Array<string>): ToolError =>
  new ToolError({
    code: "invalid_arguments",
    message: `invalid arguments: ${reason}`,
    reason,
    ...(suggestions.length > 0 && { suggestions }),
  })
