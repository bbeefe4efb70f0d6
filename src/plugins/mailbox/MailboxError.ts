import * as Schema from "effect/Schema"
import { type ErrorCode, ToolError } from "../../toolkit/ToolError.ts"

/** Why an mq9 command failed, and what to do next. */
export class MailboxError extends Schema.TaggedError<MailboxError>()("MailboxError", {
  reason: Schema.Literals([
    "invalid",
    "not_found",
    "conflict",
    "forbidden",
    "full",
    "busy",
    "unavailable",
    "crashed",
  ]),
  message: Schema.String,
  next: Schema.String,
  /** Set if the command failed because this mailbox does not exist. */
  missingMailbox: Schema.optionalKey(Schema.String),
}) {}

export const mailboxError = (reason: MailboxError["reason"], message: string, next: string): MailboxError =>
  new MailboxError({ reason, message, next })

export const unavailable = (error: { readonly message: string }): MailboxError =>
  mailboxError(
    "unavailable",
    `the mailbox store failed: ${error.message}`,
    "Retry shortly. Give a send an idempotency_key, since it may have been stored.",
  )

const errorCodeOf: Record<MailboxError["reason"], ErrorCode> = {
  invalid: "invalid_arguments",
  not_found: "not_found",
  conflict: "conflict",
  forbidden: "permission_denied",
  full: "conflict",
  busy: "rate_limited",
  unavailable: "backend_error",
  crashed: "backend_error",
}

export const toToolError = ({ reason, message, next }: MailboxError) =>
  new ToolError({
    code: errorCodeOf[reason],
    message,
    suggestions: [next],
    ...(reason === "full" && { retryable: true }),
  })
