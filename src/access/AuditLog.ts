import * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import { type AuditRecord, AuditStore } from "../store/AuditStore.ts"
import type { StoreError } from "../store/StoreError.ts"

const largestGroup = 500
const longestReadWait = "250 millis"

/** Gathers records into groups, so that one commit serves many calls. */
export class AuditLog extends Context.Service<
  AuditLog,
  {
    /**
     * Takes the record at once. The returned effect waits until it is durable, which for a write
     * is as soon as possible, and for a read within a second.
     */
    readonly record: (record: AuditRecord) => Effect.Effect<void, StoreError>
  }
>()("mqdesk/access/AuditLog") {
  static readonly layer = Layer.effect(
    AuditLog,
    Effect.gen(function* () {
      const store = yield* AuditStore
      const flushes = yield* FiberSet.make()
      const fork = yield* FiberSet.runtime(flushes)()

      const lane = (gather: (previous: Effect.Effect<void>) => Effect.Effect<void>) => {
        let open: { records: Array<AuditRecord>; stored: Deferred.Deferred<void, StoreError> } | undefined
        let previous: Effect.Effect<void> = Effect.void
        const flush = (group: NonNullable<typeof open>) =>
          Effect.suspend(() => {
            if (open === group) open = undefined
            return Arr.isArrayNonEmpty(group.records) ? store.append(group.records) : Effect.void
          }).pipe(
            Effect.tapError((error) =>
              Effect.logError(`${group.records.length} audit records were lost: ${error.message}`),
            ),
            Deferred.into(group.stored),
          )
        return (record: AuditRecord) => {
          if (open === undefined || open.records.length >= largestGroup) {
            open = { records: [], stored: Deferred.makeUnsafe() }
            // As a finalizer, the flush also runs when shutdown cuts the wait short.
            // While one group is being stored the next keeps filling, so that a busy service writes few.
            fork(Effect.ensuring(gather(previous), flush(open)))
            previous = Effect.ignore(Deferred.await(open.stored))
          }
          open.records.push(record)
          return Deferred.await(open.stored)
        }
      }

      const lanes = {
        read: lane((previous) => Effect.andThen(Effect.sleep(longestReadWait), previous)),
        write: lane((previous) => Effect.andThen(previous, Effect.yieldNow)),
      }
      return { record: (record) => lanes[record.access](record) }
    }),
  )

  /** One JSON line for each record, whatever the log level, for a process that keeps no state. */
  static readonly layerStderr = Layer.sync(AuditLog, () => {
    let lines = ""
    const flush = () => {
      process.stderr.write(lines)
      lines = ""
    }
    return {
      record: (record) => {
        // One system call for the calls that end together, still ahead of their replies.
        if (lines === "") process.nextTick(flush)
        lines += `${JSON.stringify({ audit: record })}\n`
        return Effect.void
      },
    }
  })
}
