// The one path of every call: permit, rate limit, decode, run in a Scope with a deadline, encode, cap, audit.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import { CurrentLogAnnotations } from "effect/References"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { AuditLog } from "../access/AuditLog.ts"
import { RateLimit } from "../access/RateLimit.ts"
import { Settings } from "../config/Settings.ts"
import { nearest, quote } from "../lib/schema/nearest.ts"
import type { Call, Handled, Request } from "../toolkit/Call.ts"
import { Catalog } from "./Catalog.ts"
import { Shutdown } from "../toolkit/Shutdown.ts"
import { makeDeadlines } from "./supervise.ts"
import { logFields, Telemetry } from "./Telemetry.ts"
import type { Output } from "../toolkit/Tool.ts"
import { ToolError } from "../toolkit/ToolError.ts"
import type { Registration, View } from "./View.ts"

/** The tool doesn't exist or is outside the key's rights; the caller can't tell which. */
export class UnknownTool extends Schema.TaggedError<UnknownTool>()("UnknownTool", {
  message: Schema.String,
}) {}

export interface Work<A> {
  readonly source: Registration
  readonly timeout?: Duration.Duration | undefined
  readonly span?: Tracer.Span | undefined
  readonly run: (call: Call) => Handled<A, unknown>
  /** Gives the text that the size cap applies to. */
  readonly serialize: (result: A) => string
}

const readOnlyRefusal = new ToolError({
  code: "permission_denied",
  apiCode: "FORBIDDEN",
  message: "the service is in read-only mode, so this tool can't run",
  suggestions: ["Use a read tool, or ask an operator to turn mcp.read_only off."],
})

const crowded = new ToolError({
  code: "rate_limited",
  message: "this key has too many calls in flight",
  suggestions: ["Let some finish or cancel them, then retry."],
  retryAfterMs: 1000,
})

const unaudited = new ToolError({
  code: "internal_error",
  message: "the call ran, but its audit record could not be stored",
  suggestions: ["Don't repeat the call blindly. Ask an operator to check the service's storage."],
})

const unauditedButRepeatable = new ToolError({
  code: "backend_error",
  message: unaudited.message,
  suggestions: [
    "Repeat the same call, which is safe. If this goes on, ask an operator to check the service's storage.",
  ],
})

const unknownTool = (name: string, view: View) => {
  const unselected = view.tools.get(name)?.toolset.name
  const [near] = nearest(
    name,
    view.listedTools.map((tool) => tool.name),
    1,
  )
  const hint =
    unselected !== undefined
      ? `It is in the toolset "${unselected}"; add that to ?toolsets= on the endpoint's URL.`
      : `${near === undefined ? "" : `Did you mean "${near}"? `}tools/list shows what this key may call.`
  return new UnknownTool({ message: `Unknown tool ${quote(name)}. ${hint}` })
}

const resultCode = (
  exit: Exit.Exit<unknown, ToolError | UnknownTool>,
  codeOf: (error: ToolError) => string,
): string => {
  if (Exit.isSuccess(exit)) return "ok"
  const error = exit.cause.reasons.find(Cause.isFailReason)?.error
  return error === undefined ? "cancelled" : error._tag === "UnknownTool" ? "unknown_tool" : codeOf(error)
}

const hideDefect = (defect: unknown) =>
  Effect.andThen(
    Effect.logError("a handler failed unexpectedly", Cause.die(defect)),
    Effect.fail(new ToolError({ code: "internal_error", message: "the call failed unexpectedly" })),
  )

const timedOut = (deadline: Duration.Duration) =>
  new ToolError({
    code: "backend_timeout",
    message: `the call did not finish within ${Duration.format(deadline)}`,
  })

const runAll = (undos: ReadonlyArray<Effect.Effect<void>>) => Effect.all(undos, { discard: true })

export class Pipeline extends Context.Service<
  Pipeline,
  {
    /**
     * Runs a tool and audits the attempt. The Scope is the transport's: it closes with success only
     * once the reply is written.
     */
    readonly callTool: (
      request: Request,
      name: string,
      args: unknown,
      serialize: (output: Output) => string,
    ) => Effect.Effect<string, ToolError | UnknownTool, Scope.Scope>
    /** Runs a resource read, prompt or completion under the same limits. */
    readonly run: <A>(request: Request, work: Work<A>) => Effect.Effect<string, ToolError>
  }
>()("mqdesk/catalog/Pipeline") {
  static readonly layer = Layer.effect(
    Pipeline,
    Effect.gen(function* () {
      const { mcp, limits } = yield* Settings
      const catalog = yield* Catalog
      const audit = yield* AuditLog
      const rateLimit = yield* RateLimit
      const telemetry = yield* Telemetry
      const withDeadline = yield* makeDeadlines
      const clock = yield* Clock.Clock
      const stopping = (yield* Shutdown).await
      const defaultTimeout = Duration.seconds(limits.call_timeout_seconds)

      const capped = (text: string, { toolset }: Registration) => {
        const most = Math.min(toolset.maxResultBytes ?? Infinity, limits.result_bytes)
        // A UTF-16 unit takes at most three bytes, so most results need no counting.
        const bytes = text.length * 3 <= most ? 0 : Buffer.byteLength(text)
        if (bytes <= most) return Effect.succeed(text)
        const message = `the result is ${bytes} bytes, and the limit is ${most}`
        return Effect.fail(new ToolError({ code: "output_too_large", message }))
      }

      const execute = <A>(request: Request, work: Work<A>, undos: Array<Effect.Effect<void>>) =>
        Effect.flatMap(rateLimit.take(request.client.caller), (retryAfterMs) => {
          if (retryAfterMs > 0) {
            const message = `this key is over its limit of ${limits.calls_per_second} calls a second`
            const suggestions = [`Retry in ${retryAfterMs} ms.`]
            return Effect.fail(new ToolError({ code: "rate_limited", message, retryAfterMs, suggestions }))
          }
          const { caller, sessionId, options, address } = request.client
          const leave = rateLimit.enter(caller)
          if (leave === undefined) return Effect.fail(crowded)
          const call: Call = {
            caller,
            sessionId,
            options,
            address,
            requestId: request.id,
            progress: request.progress,
            stopping,
            ifUndelivered: (undo) => undos.push(undo),
          }
          const duration = work.timeout ?? defaultTimeout
          // The log fields go in with the services, since each change of context costs.
          const services = Context.add(work.source.services, CurrentLogAnnotations, logFields(request))
          const running = Effect.setContext(
            Effect.scoped(Effect.suspend(() => work.run(call))),
            work.span ? Context.add(services, Tracer.ParentSpan, work.span) : services,
          )
          return withDeadline(running, Duration.toMillis(duration), () =>
            Effect.fail(timedOut(duration)),
          ).pipe(
            Effect.flatMap((result) => capped(work.serialize(result), work.source)),
            Effect.catchDefect((defect) => Effect.annotateLogs(hideDefect(defect), logFields(request))),
            Effect.ensuring(Effect.sync(leave)),
          )
        })

      const callTool: Pipeline["Service"]["callTool"] = (request, name, args, serialize) => {
        const { client } = request
        const startedAt = clock.currentTimeMillisUnsafe()
        const view = catalog.view(client)
        const entry = view.tools.get(name)
        const access = entry?.item.access ?? "read"
        const refusal =
          entry?.item.unavailable ?? (mcp.read_only && access === "write" ? readOnlyRefusal : undefined)
        const undos: Array<Effect.Effect<void>> = []
        const { span, end } = telemetry.begin(request, entry === undefined ? "unknown" : name)
        let ran = false

        let attempt: Effect.Effect<string, ToolError | UnknownTool>
        if (entry === undefined || !entry.selected) attempt = Effect.fail(unknownTool(name, view))
        else if (refusal !== undefined) attempt = Effect.fail(refusal)
        else {
          const run = (call: Call) => {
            ran = true
            return entry.item.run(args, call)
          }
          attempt = execute(
            request,
            { source: entry, timeout: entry.item.timeout, span, run, serialize },
            undos,
          )
        }

        const audited = Effect.onExit(attempt, (exit) => {
          const stored = audit.record({
            time: startedAt,
            // A refused write changed nothing, so a flood of them can't push real writes out of the log.
            access: ran ? access : "read",
            from: request.from ?? "mcp",
            key: client.caller.name,
            operation: name.slice(0, 128),
            result: resultCode(exit, (error) => error.wire.code),
            durationMs: clock.currentTimeMillisUnsafe() - startedAt,
            address: client.address ?? null,
          })
          const logged = end(resultCode(exit, (error) => error.code)) ?? Effect.void
          if (!ran || access === "read") return logged
          return Effect.andThen(
            logged,
            Effect.catch(stored, () =>
              Exit.isSuccess(exit)
                ? Effect.fail(entry?.item.isRepeatable(args) ? unauditedButRepeatable : unaudited)
                : Effect.void,
            ),
          )
        })
        if (access === "read") return audited
        return Effect.onExit(audited, (exit) => {
          if (undos.length === 0) return Effect.void
          if (Exit.isFailure(exit)) return runAll(undos)
          return Effect.addFinalizer((written) => (Exit.isSuccess(written) ? Effect.void : runAll(undos)))
        })
      }

      return { callTool, run: (request, work) => execute(request, work, []) }
    }),
  )
}
