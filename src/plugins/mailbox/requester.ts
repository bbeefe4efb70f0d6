// Turns an MCP call into an mq9 requester, and an mq9 error into a tool error.
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Call, Client } from "../../toolkit/Call.ts"
import { type ErrorCode, invalidArguments, ToolError } from "../../toolkit/ToolError.ts"
import type { MailboxError } from "./MailboxError.ts"
import { Label, type Requester } from "./protocol.ts"

const behaviours = new Set(["inbox", "presence", "create"])
const none: ReadonlySet<string> = new Set()

/** The automatic behaviours that the endpoint's URL asks for with `auto=`. */
export const behavioursOf = ({ options: { auto } }: Client): ReadonlySet<string> =>
  auto ? new Set(auto.split(",").map((name) => name.trim())) : none

const isLabel = Schema.is(Label)
const badUrl = (reason: string) =>
  invalidArguments(`the endpoint's URL: ${reason}`, "Correct the URL in the MCP client's settings.")

export const requesterOf = (client: Client & Partial<Call>): Requester | ToolError => {
  const { caller, options, sessionId, stopping = Effect.never, ifUndelivered = () => {} } = client
  const auto = behavioursOf(client)
  if (!auto.isSubsetOf(behaviours)) return badUrl("auto takes inbox, presence and create")
  if (options.agent && !isLabel(options.agent)) return badUrl("agent takes up to 256 characters on one line")
  return {
    key: caller.name,
    agent: options.agent || caller.name,
    administrator: caller.role === "administrator",
    sessionId,
    presence: auto.has("presence"),
    stopping,
    ifUndelivered,
  }
}

export const errorCodeOf: Record<MailboxError["reason"], ErrorCode> = {
  invalid: "invalid_arguments",
  not_found: "not_found",
  conflict: "conflict",
  forbidden: "permission_denied",
  full: "conflict",
  busy: "rate_limited",
  unavailable: "backend_error",
  crashed: "backend_error",
}

const toToolError = ({ reason, message, next }: MailboxError) =>
  new ToolError({
    code: errorCodeOf[reason],
    message,
    suggestions: [next],
    ...(reason === "full" && { retryable: true }),
  })

/** Gives a command to a service on the caller's behalf. */
export const onBehalf = <Id, Service, A>(
  call: Call,
  service: Context.Service<Id, Service>,
  command: (service: Service, requester: Requester) => Effect.Effect<A, MailboxError>,
): Effect.Effect<A, ToolError, Id> => {
  const requester = requesterOf(call)
  return requester instanceof ToolError
    ? Effect.fail(requester)
    : Effect.mapError(
        service.use((found) => command(found, requester)),
        toToolError,
      )
}
