// The audit log of a process that keeps no state: JSON lines on stderr, whatever the log level.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { StoreError } from "../../store/StoreError.ts"
import { AuditLog } from "./AuditLog.ts"

export const layer = Layer.sync(AuditLog, () => {
  let pending: { lines: string; readonly written: Deferred.Deferred<void, StoreError> } | undefined

  const flush = () => {
    if (pending === undefined) return
    const { lines, written } = pending
    pending = undefined
    process.stderr.write(lines, (error) =>
      Deferred.doneUnsafe(written, error ? Effect.fail(StoreError.from(error)) : Effect.void),
    )
  }

  /** One system call for the lines that come together, still ahead of their calls' replies. */
  const print = (line: object) => {
    if (pending === undefined) process.nextTick(flush)
    pending ??= { lines: "", written: Deferred.makeUnsafe() }
    pending.lines += `${JSON.stringify(line)}\n`
    return Deferred.await(pending.written)
  }

  return {
    record: (intent, result, durationMs) =>
      void print({ audit: { ...intent, access: "read", result, durationMs } }),
    begin: (intent) => ({
      stored: print({ audit_started: { ...intent, access: "write" } }),
      end: (result, durationMs) =>
        Effect.sync(() => void print({ audit: { ...intent, access: "write", result, durationMs } })),
    }),
    newestFirst: Stream.fail(new StoreError({ message: "this process writes its audit log to stderr" })),
  }
})
