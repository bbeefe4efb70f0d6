// MCP on stdio: one client, with the rights of whoever started the process.
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Result from "effect/Result"
import { Scopes } from "../access/Scopes.ts"
import type { Client } from "../toolkit/Call.ts"
import { Shutdown } from "../toolkit/Shutdown.ts"
import { Settings } from "../config/Settings.ts"
import { leadingId, type Line } from "./lines.ts"
import { Stdio } from "./Stdio.ts"
import { Dispatcher } from "./Dispatcher.ts"
import { errorText, invalidRequest, parse, type RpcError, type RpcRequest } from "./jsonrpc.ts"
import { checkMeta, declaredVersion } from "./revisions.ts"

const sessionId = "stdio"
const mostCalls = 1024
const grace = "5 seconds"

/** Serves until stdin closes and its calls are answered, or until stdout's reader has gone. */
export const serve = Effect.fnUntraced(function* (toolsets: string) {
  const { limits } = yield* Settings
  const { operator } = yield* Scopes
  const stdio = yield* Stdio
  const dispatcher = yield* Dispatcher
  const calls = yield* FiberSet.make<void, never>()
  const fork = yield* FiberSet.runtime(calls)()
  const client: Client = {
    caller: { ...operator, name: "stdio" },
    sessionId,
    options: { toolsets },
    address: undefined,
  }
  let agreed: string | undefined
  let running = 0

  const revisionOf = (request: RpcRequest | undefined) => {
    const declared = request && declaredVersion(request.params)
    const revision = dispatcher.revisions.named(typeof declared === "string" ? declared : agreed)
    const malformed =
      request && Result.isSuccess(revision) && !revision.success.handshake
        ? checkMeta(request.params)
        : undefined
    return malformed ? Result.fail(malformed) : revision
  }

  const handle = (line: Line): Effect.Effect<void> => {
    const parsed =
      typeof line === "string" ? parse(line, limits.batch_length) : Result.fail(invalidRequest(line.problem))
    if (Result.isFailure(parsed)) {
      return stdio.write(
        errorText(
          JSON.parse(leadingId(typeof line === "string" ? line.slice(0, 1024) : line.start)),
          parsed.failure,
        ),
      )
    }
    const message = parsed.success
    const request = !Array.isArray(message) && message._tag === "Request" ? message : undefined
    const refuse = (error: RpcError) => stdio.write(errorText(request?.id ?? null, error))
    if (request?.method === "initialize" && declaredVersion(request.params) === undefined) {
      const reply = dispatcher.initialize(request)
      agreed = reply.revision?.version ?? agreed
      return stdio.write(reply.text)
    }
    const revision = revisionOf(request)
    if (Result.isFailure(revision)) return refuse(revision.failure)
    if (running >= mostCalls && (request || Array.isArray(message)))
      return refuse(invalidRequest(`${mostCalls} calls are in flight; retry shortly`))
    const answer = Effect.flatMap(
      dispatcher.handle(message, { client, revision: revision.success, notify: stdio.write }),
      (reply) => (reply === undefined || reply.withdrawn ? Effect.void : stdio.write(reply.text)),
    )
    running++
    fork(Effect.scoped(answer)).addObserver(() => running--)
    return Effect.void
  }

  const untilInputEnds = Effect.gen(function* () {
    yield* stdio.read(limits.request_bytes, handle)
    yield* Effect.timeoutOption(FiberSet.awaitEmpty(calls), grace)
    // What is left is told to answer with what it has, and then cancelled.
    yield* (yield* Shutdown).open
    yield* Effect.timeoutOption(FiberSet.awaitEmpty(calls), "1 second")
    yield* dispatcher.endSession(sessionId, client)
    yield* Effect.timeoutOption(Effect.andThen(FiberSet.awaitEmpty(calls), stdio.flush), grace)
  })
  yield* Effect.raceFirst(untilInputEnds, stdio.broken)
}, Effect.scoped)
