// Works out which revision an HTTP request speaks, and checks its headers against its body.
import * as Result from "effect/Result"
import { quote } from "../lib/schema/nearest.ts"
import { codes, type Message, RpcError, type RpcRequest } from "./jsonrpc.ts"
import { checkMeta, declaredVersion, type Revision, type Revisions } from "./revisions.ts"
import { decodeHeaderValue, routedName } from "./routingHeaders.ts"

type Headers = Readonly<Record<string, string | undefined>>

const mismatch = (name: string, given: string | undefined, expected: string | undefined) => {
  if (expected === undefined || given === expected) return undefined
  const found = given === undefined ? "is missing" : `is ${quote(given)}`
  const message = `Header mismatch: ${name} ${found}, and the body has ${quote(expected)}`
  return new RpcError({ code: codes.headerMismatch, message, status: 400 })
}

const checkSelfDescribing = (headers: Headers, { method, params }: RpcRequest) => {
  const name = headers["mcp-name"]
  return (
    checkMeta(params) ??
    mismatch("Mcp-Method", headers["mcp-method"], method) ??
    mismatch("Mcp-Name", name && decodeHeaderValue(name), routedName(method, params))
  )
}

export const revisionOf = (
  revisions: Revisions,
  headers: Headers,
  message: Message | ReadonlyArray<Message>,
  sessionVersion: string | undefined,
): Result.Result<Revision, RpcError> => {
  const header = headers["mcp-protocol-version"]
  const request = "_tag" in message && message._tag === "Request" ? message : undefined
  const declared = request && declaredVersion(request.params)
  const conflict =
    typeof declared === "string" ? mismatch("MCP-Protocol-Version", header, declared) : undefined
  if (conflict !== undefined) return Result.fail(conflict)
  const revision = revisions.named(header ?? sessionVersion)
  if (Result.isFailure(revision) || revision.success.handshake || request === undefined) return revision
  const malformed = checkSelfDescribing(headers, request)
  return malformed === undefined ? revision : Result.fail(malformed)
}
