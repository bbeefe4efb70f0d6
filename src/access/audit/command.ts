import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { StoreError } from "../../store/StoreError.ts"
import type { AuditLog } from "./AuditLog.ts"

/** Who runs a command. No key's name can start with a dollar sign. */
export const commandLineKey = "$cli"

/** Runs an operator's command once its record is durable. */
export const auditCommand = Effect.fnUntraced(function* <A, E, R>(
  audit: AuditLog["Service"],
  { operation, targets }: { readonly operation: string; readonly targets: ReadonlyArray<string> },
  command: Effect.Effect<A, E, R>,
) {
  const time = yield* Clock.currentTimeMillis
  const intent = { time, from: "cli" as const, key: commandLineKey, operation, address: null }
  const write = audit.begin({ ...intent, ...(targets.length > 0 && { targets }) }, "management")
  const unrecorded = ({ message }: StoreError) =>
    new StoreError({ message: `nothing was changed, since the audit log can't be written: ${message}` })
  return yield* Effect.onExit(Effect.andThen(Effect.mapError(write.stored, unrecorded), command), (exit) =>
    Effect.flatMap(Clock.currentTimeMillis, (now) =>
      write.end(Exit.isSuccess(exit) ? "ok" : "failed", now - time),
    ),
  )
})
