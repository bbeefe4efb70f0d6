// A frame is classified once, and travels as its original text, so ids and unknown fields pass intact.
import * as Predicate from "effect/Predicate"
import { leadingId, type Line } from "../lines.ts"

type Fields = Readonly<Record<string, unknown>>

interface Parsed {
  readonly text: string
  readonly message: Fields
}

/** `id` is JSON text, so that 1 and "1" differ. */
export interface Request extends Parsed {
  readonly _tag: "Request"
  readonly id: string
  readonly method: string
  readonly params: Fields
}

export interface Notification extends Parsed {
  readonly _tag: "Notification"
  readonly method: string
  readonly params: Fields
}

export interface Response extends Parsed {
  readonly _tag: "Response"
  readonly id: string
}

export interface Invalid {
  readonly _tag: "Invalid"
  readonly id: string
  readonly code: number
  readonly reason: string
}

export type Frame = Request | Notification | Response | Invalid

export const codes = { parse: -32700, invalidRequest: -32600, internal: -32603 } as const

export const fieldsOf = (value: unknown): Fields => (Predicate.isObject(value) ? value : {})

const isId = (value: unknown) => typeof value === "string" || typeof value === "number"

/** The id at `message[field]` or in its params, with the digits of a large integer as they were written. */
export const idIn = (text: string, value: unknown, field: string): string => {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER)
    return isId(value) ? JSON.stringify(value) : "null"
  let written = String(value)
  JSON.parse(text, (key, each: unknown, context?: { source?: string }) => {
    if (key === field && each === value) written = context?.source ?? written
    return each
  })
  return written
}

/** A server may round an id that its JSON reader can't hold. */
export const sameId = (a: string, b: string): boolean => a === b || Number(a) === Number(b)

const classifyOne = (value: unknown, text: string): Frame => {
  const message = fieldsOf(value)
  const { method } = message
  const id = idIn(text, message.id, "id")
  if (message.jsonrpc === "2.0" && typeof method === "string") {
    const params = fieldsOf(message.params)
    if (!("id" in message)) return { _tag: "Notification", method, params, text, message }
    if (id !== "null") return { _tag: "Request", id, method, params, text, message }
  }
  if (message.jsonrpc === "2.0" && method === undefined && ("result" in message || "error" in message))
    return { _tag: "Response", id, text, message }
  return {
    _tag: "Invalid",
    id,
    code: codes.invalidRequest,
    reason: "Not a JSON-RPC 2.0 request, notification or response",
  }
}

/** A batch gives one frame for each of its members. */
export const classify = (line: Line): ReadonlyArray<Frame> => {
  if (typeof line !== "string")
    return [{ _tag: "Invalid", id: leadingId(line.start), code: codes.invalidRequest, reason: line.problem }]
  try {
    const value: unknown = JSON.parse(line)
    if (Array.isArray(value) && value.length > 0)
      return value.map((member) => classifyOne(member, JSON.stringify(member)))
    // In valid JSON a raw line break is only white space.
    return [
      classifyOne(value, line.includes("\n") || line.includes("\r") ? line.replaceAll(/[\r\n]/g, "") : line),
    ]
  } catch (error) {
    return [
      {
        _tag: "Invalid",
        id: leadingId(line.slice(0, 1024)),
        code: codes.parse,
        reason: `Not JSON: ${(error as Error).message}`,
      },
    ]
  }
}

export const errorLine = (id: string, code: number, message: string): string =>
  `{"jsonrpc":"2.0","id":${id},"error":${JSON.stringify({ code, message })}}`

/** The revision that a 2026-07-28 request names for itself. */
export const declaredVersion = ({ params }: Request | Notification): string | undefined => {
  const version = fieldsOf(params._meta)["io.modelcontextprotocol/protocolVersion"]
  return typeof version === "string" ? version : undefined
}

export const cancelledId = (frame: Notification): string | undefined =>
  frame.method === "notifications/cancelled"
    ? idIn(frame.text, frame.params.requestId, "requestId")
    : undefined
