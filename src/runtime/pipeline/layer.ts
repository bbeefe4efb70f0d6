// The ends of the pipeline: permit a call, then audit it, and undo it if its reply is lost.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { AuditLog } from "../../access/AuditLog.ts"
import { Settings } from "../../config/Settings.ts"
import { mapPrepared, type Request } from "../../toolkit/Call.ts"
import { type Operation, Pipeline, type Reply, type UnknownTool } from "../../toolkit/Pipeline.ts"
import type { ToolError } from "../../toolkit/ToolError.ts"
import { Telemetry } from "../Telemetry.ts"
import { Views } from "../Views.ts"
import * as errors from "./errors.ts"
import { type Attempt, makeExecute } from "./execute.ts"

type Failure = ToolError | UnknownTool
type Outcome = Exit.Exit<unknown, Failure>
type Audited = Pick<Operation<Reply>, "name" | "access" | "isRepeatable">

const resultCode = (outcome: Outcome, codeOf: (error: ToolError) => string): string => {
  if (Exit.isSuccess(outcome)) return "ok"
  const error = outcome.cause.reasons.find(Cause.isFailReason)?.error
  return error === undefined ? "cancelled" : error._tag === "UnknownTool" ? "unknown_tool" : codeOf(error)
}

/** Undoes a failed call now, and a successful one if the entrance's Scope closes without its reply written. */
const undoUnlessDelivered = (
  { undos }: Attempt,
  succeeded: boolean,
): Effect.Effect<void, never, Scope.Scope> => {
  if (undos.length === 0) return Effect.void
  const undo = Effect.all(undos, { discard: true })
  return succeeded ? Effect.addFinalizer((written) => (Exit.isSuccess(written) ? Effect.void : undo)) : undo
}

/** Gives the function that runs a call with metrics, a span and an audit record. `label` names the first two. */
const makeObserver = Effect.gen(function* () {
  const audit = yield* AuditLog
  const telemetry = yield* Telemetry
  const clock = yield* Clock.Clock

  const record = ({ request, ran }: Attempt, operation: Audited, startedAt: number, outcome: Outcome) => {
    // A refused write changed nothing, so a flood of them can't push real writes out of the log.
    const access = ran ? operation.access : "read"
    const stored = audit.record({
      time: startedAt,
      access,
      from: request.from ?? "mcp",
      key: request.client.caller.name,
      operation: operation.name.slice(0, 128),
      result: resultCode(outcome, (error) => error.wire.code),
      durationMs: clock.currentTimeMillisUnsafe() - startedAt,
      address: request.client.address ?? null,
    })
    if (access === "read") return Effect.void
    if (Exit.isFailure(outcome)) return Effect.ignore(stored)
    return Effect.mapError(stored, () =>
      operation.isRepeatable?.() ? errors.unauditedButRepeatable : errors.unaudited,
    )
  }

  return <A, E extends Failure>(
    request: Request,
    operation: Audited,
    label: string,
    run: (attempt: Attempt) => Effect.Effect<A, E>,
  ): Effect.Effect<A, E | ToolError, Scope.Scope> => {
    const startedAt = clock.currentTimeMillisUnsafe()
    const { span, end } = telemetry.begin(request, label)
    const attempt: Attempt = { request, span, undos: [], ran: false }
    return Effect.onExit(run(attempt), (outcome) => {
      const recorded = record(attempt, operation, startedAt, outcome)
      const logged = end(resultCode(outcome, (error) => error.code))
      const finished = logged ? Effect.andThen(logged, recorded) : recorded
      if (attempt.undos.length === 0) return finished
      return Effect.onExit(finished, (audited) =>
        undoUnlessDelivered(attempt, Exit.isSuccess(outcome) && Exit.isSuccess(audited)),
      )
    })
  }
})

const make = Effect.gen(function* () {
  const { mcp } = yield* Settings
  const views = yield* Views
  const execute = yield* makeExecute
  const observe = yield* makeObserver

  const perform: Pipeline["Service"]["perform"] = (request, operation) =>
    observe(request, operation, operation.name, (attempt) =>
      mcp.read_only && operation.access === "write"
        ? Effect.fail(errors.readOnly)
        : execute(attempt, operation),
    )

  const callTool: Pipeline["Service"]["callTool"] = (request, name, args, toReply) => {
    const view = views.of(request.client)
    const entry = view.tools.get(name)
    const refuse = (error: Failure) =>
      observe(request, { name, access: "read" }, entry ? name : "unknown", () => Effect.fail(error))
    if (entry === undefined || !entry.selected) return refuse(errors.unknownTool(name, view))
    const { item: tool, toolset, services } = entry
    if (tool.unavailable !== undefined) return refuse(tool.unavailable)
    return perform(request, {
      name,
      access: tool.access,
      services,
      timeout: tool.timeout,
      maxResultBytes: toolset.maxResultBytes,
      isRepeatable: () => tool.isRepeatable(args),
      prepare: (call) => mapPrepared(tool.prepare(args, call), toReply),
    })
  }

  const read: Pipeline["Service"]["read"] = (request, work) => {
    const attempt: Attempt = { request, span: undefined, undos: [], ran: false }
    return Effect.onExit(execute(attempt, work), (outcome) =>
      undoUnlessDelivered(attempt, Exit.isSuccess(outcome)),
    )
  }

  return { callTool, perform, read }
})

export const layer = Layer.effect(Pipeline, make)
