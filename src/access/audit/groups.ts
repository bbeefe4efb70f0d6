// Gathers audit entries into groups, so that one commit serves many calls.
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import {
  type AuditEntry,
  type AuditGroup,
  AuditStore,
  type Lane,
  maxGroupLength,
} from "../../store/AuditStore.ts"
import type { StoreError } from "../../store/StoreError.ts"

const maxWait = "250 millis"

export interface Group {
  readonly entries: Array<AuditEntry>
  readonly stored: Deferred.Deferred<void, StoreError>
  /** Open it when a caller waits for `stored`. */
  readonly isAwaited: Latch.Latch
}

/** Gives the function that returns the group to add an entry to. `afterFlush` runs whether or not it was stored. */
export const makeGroups = Effect.fnUntraced(function* (
  lane: Lane,
  afterFlush: (entries: AuditGroup) => void = () => {},
) {
  const store = yield* AuditStore
  const fork = yield* FiberSet.makeRuntime()
  let open: Group | undefined
  let previous: Effect.Effect<void> = Effect.void

  const flush = (group: Group) =>
    Effect.suspend(() => {
      if (open === group) open = undefined
      return store.append(lane, group.entries)
    }).pipe(
      Effect.tapError((error) =>
        Effect.logError(`${group.entries.length} audit entries could not be stored: ${error.message}`),
      ),
      Effect.ensuring(Effect.sync(() => afterFlush(group.entries))),
      Deferred.into(group.stored),
    )

  const start = (isAwaited: boolean): Group => {
    const group: Group = {
      entries: [],
      stored: Deferred.makeUnsafe(),
      isAwaited: Latch.makeUnsafe(isAwaited),
    }
    const due = isAwaited ? Effect.void : Effect.timeoutOption(group.isAwaited.await, maxWait)
    // While one group is being stored the next keeps filling, so that a busy service writes few.
    const filled = Effect.andThen(due, Effect.andThen(previous, Effect.yieldNow))
    // As a finalizer, the flush also runs when shutdown cuts the wait short.
    fork(Effect.ensuring(filled, flush(group)))
    previous = Effect.ignore(Deferred.await(group.stored))
    return group
  }

  return (isAwaited: boolean): Group => {
    if (open !== undefined && open.entries.length >= maxGroupLength) {
      open.isAwaited.openUnsafe()
      open = undefined
    }
    open ??= start(isAwaited)
    if (isAwaited) open.isAwaited.openUnsafe()
    return open
  }
})
