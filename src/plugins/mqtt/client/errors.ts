// What goes wrong with an outside broker, and how callers are told.
import * as Schema from "effect/Schema"
import { ReasonCodes } from "mqtt"
import { type ErrorCode, ToolError } from "../../../toolkit/ToolError.ts"

/** The connection could not be made, or is over. */
export class Disconnected extends Schema.TaggedError<Disconnected>()("Disconnected", {
  kind: Schema.Literals(["unreachable", "closed", "timeout"]),
  reason: Schema.String,
  /** From the broker's CONNACK or DISCONNECT. */
  reasonCode: Schema.optionalKey(Schema.Int),
}) {}

const reasonNames: Readonly<Record<number, string | undefined>> = ReasonCodes

export const describeReason = (reasonCode: number): string =>
  `${reasonNames[reasonCode]?.toLowerCase() || "no reason given"} (reason code ${reasonCode})`

const permissionReasonCodes = new Set([4, 5, 134, 135, 138, 140])
const badRequestReasonCodes = new Set([143, 144, 149, 153, 154, 155, 158, 162])

const askForAccess =
  "Ask an operator to check mqdesk's login (mqtt.username, mqtt.password) and its rights at the broker."
const changeRequest = "Change the request to fit the broker's limits."

const toolError = (code: ErrorCode, message: string) => {
  const advice =
    code === "permission_denied" ? askForAccess : code === "invalid_arguments" ? changeRequest : undefined
  return new ToolError({ code, message, ...(advice !== undefined && { suggestions: [advice] }) })
}

const codeOf = (reasonCode = 0): ErrorCode =>
  permissionReasonCodes.has(reasonCode)
    ? "permission_denied"
    : badRequestReasonCodes.has(reasonCode)
      ? "invalid_arguments"
      : "backend_error"

const lossCode = ({ kind }: Disconnected) => (kind === "timeout" ? "backend_timeout" : "backend_error")

/** What a span records of a failure. */
export const failureCode = (failure: ToolError | Disconnected): ErrorCode =>
  failure._tag === "Disconnected" ? lossCode(failure) : failure.code

export const cannotConnect = (url: string, loss: Disconnected): ToolError =>
  toolError(
    permissionReasonCodes.has(loss.reasonCode ?? 0) ? "permission_denied" : lossCode(loss),
    `cannot connect to the MQTT broker at ${url}: ${loss.reason}`,
  )

export const connectionLost = (url: string, loss: Disconnected): ToolError =>
  toolError(lossCode(loss), `lost the connection to the MQTT broker at ${url}: ${loss.reason}`)

// Any publish in flight may have caused the loss, so its reason code says nothing certain about this one.
export const unconfirmed = (url: string, loss: Disconnected): ToolError =>
  new ToolError({
    code: lossCode(loss),
    message: `the MQTT broker at ${url} did not confirm the message, which may or may not have been delivered: ${loss.reason}`,
    suggestions: [
      "Retry only if a duplicate would do no harm.",
      "If it fails again, the broker may be refusing this topic or size by closing the connection.",
    ],
  })

export const publishRefused = (reasonCode: number): ToolError =>
  toolError(codeOf(reasonCode), `the broker refused the message: ${describeReason(reasonCode)}`)

export const overBrokerLimit = (reason: string): ToolError =>
  toolError("invalid_arguments", `the broker does not take this message: ${reason}`)

/** 128 is the only refusal that MQTT 3.1.1 has, and brokers use it for their access rules. */
export const subscriptionRefused = (reasonCode: number): ToolError =>
  toolError(
    reasonCode === 128 ? "permission_denied" : codeOf(reasonCode),
    `the broker refused the subscription: ${describeReason(reasonCode)}`,
  )
