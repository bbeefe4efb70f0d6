// MCP on stdio: one client, with the rights of whoever started the process.
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Result from "effect/Result"
import { Scopes } from "../access/Scopes.ts"
import { Settings } from "../config/Settings.ts"
import type { Client } from "../toolkit/Call.ts"
import { Shutdown } from "../toolkit/Shutdown.ts"
import { Dispatcher } from "./Dispatcher.ts"
import { codes, errorText, invalidRequest, parse, type RpcError, type RpcRequest } from "./jsonrpc.ts"
import { idAtEitherEnd, leadingId, type Line } from "./lines.ts"
import { checkMeta, declaredVersion } from "./revisions.ts"
import { Stdio } from "./Stdio.ts"

const sessionId = "stdio"
const maxCalls = 1024
const gracePeriod = "5 seconds"

/** A request's own version comes before the one from the handshake. */
const revisionOf = (
  dispatcher: Dispatcher["Service"],
  request: RpcRequest | undefined,
  negotiatedVersion: string | undefined,
) => {
  const declared = request && declaredVersion(request.params)
  const revision = dispatcher.revisions.named(typeof declared === "string" ? declared : negotiatedVersion)
  if (request === undefined || Result.isFailure(revision) || revision.success.handshake) return revision
  const metaError = checkMeta(request.params)
  return metaError ? Result.fail(metaError) : revision
}

/** Makes the function that handles a line of input. Each call runs as a fiber of `calls`. */
const makeLineHandler = Effect.fnUntraced(function* (client: Client, calls: FiberSet.FiberSet<void, never>) {
  const { limits } = yield* Settings
  const stdio = yield* Stdio
  const dispatcher = yield* Dispatcher
  const fork = yield* FiberSet.runtime(calls)()
  let negotiatedVersion: string | undefined
  let running = 0

  const initialize = (request: RpcRequest) => {
    const reply = dispatcher.initialize(request)
    negotiatedVersion = reply.revision?.version ?? negotiatedVersion
    return stdio.write(reply.text)
  }

  return (line: Line): Effect.Effect<void> => {
    const parsed =
      typeof line === "string" ? parse(line, limits.batch_length) : Result.fail(invalidRequest(line.problem))
    if (Result.isFailure(parsed)) {
      const id = parsed.failure.code === codes.parse ? leadingId(line) : idAtEitherEnd(line)
      return stdio.write(errorText(JSON.parse(id), parsed.failure))
    }
    const message = parsed.success
    const request = !Array.isArray(message) && message._tag === "Request" ? message : undefined
    if (request?.method === "initialize" && declaredVersion(request.params) === undefined)
      return initialize(request)

    const refuse = (error: RpcError) => stdio.write(errorText(request?.id ?? null, error))
    const revision = revisionOf(dispatcher, request, negotiatedVersion)
    if (Result.isFailure(revision)) return refuse(revision.failure)
    if (running >= maxCalls && (request || Array.isArray(message)))
      return refuse(invalidRequest(`${maxCalls} calls are in flight; retry shortly`))

    const answer = Effect.flatMap(
      dispatcher.handle(message, { client, revision: revision.success, notify: stdio.write }),
      (reply) => (reply === undefined || reply.withdrawn ? Effect.void : stdio.deliver(reply.text)),
    )
    running++
    fork(Effect.scoped(answer)).addObserver(() => running--)
    return Effect.void
  }
})

/** Gives the calls in flight time to finish, then asks them to answer with what they have, then cancels them. */
const drain = Effect.fnUntraced(function* (client: Client, calls: FiberSet.FiberSet<void, never>) {
  const stdio = yield* Stdio
  const dispatcher = yield* Dispatcher
  const shutdown = yield* Shutdown
  yield* Effect.timeoutOption(FiberSet.awaitEmpty(calls), gracePeriod)
  yield* shutdown.open
  yield* Effect.timeoutOption(FiberSet.awaitEmpty(calls), "1 second")
  yield* dispatcher.endSession(sessionId, client)
  yield* Effect.timeoutOption(Effect.andThen(FiberSet.awaitEmpty(calls), stdio.flush), gracePeriod)
})

/** Serves until stdin closes and its calls are answered, or until stdout's reader has gone. */
export const serve = Effect.fnUntraced(function* (toolsets: string) {
  const { limits } = yield* Settings
  const { operator } = yield* Scopes
  const stdio = yield* Stdio
  const client: Client = {
    caller: { ...operator, name: "stdio", owner: "stdio" },
    sessionId,
    options: { toolsets },
    address: undefined,
  }
  const calls = yield* FiberSet.make<void, never>()
  const readInput = stdio.read(limits.request_bytes, yield* makeLineHandler(client, calls))
  yield* Effect.raceFirst(Effect.andThen(readInput, drain(client, calls)), stdio.outputClosed)
}, Effect.scoped)
