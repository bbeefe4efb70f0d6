import * as Schema from "effect/Schema"

/** One request to a NameServer or broker failed. The message names the source, and holds no address or secret. */
export class AdminError extends Schema.TaggedError<AdminError>()("AdminError", {
  reason: Schema.Literals([
    "unavailable",
    "timeout",
    "unauthorized",
    /** The server doesn't know the request, or has it turned off. */
    "unsupported",
    /** Any other error reply. */
    "refused",
    /** The reply could not be read. */
    "invalid",
  ]),
  /** `NameServer`, or the broker's name. */
  source: Schema.String,
  message: Schema.String,
}) {}
