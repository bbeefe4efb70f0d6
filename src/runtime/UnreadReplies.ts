// The budget for replies that are built but have not yet left the process.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { Settings } from "../config/Settings.ts"

/** A socket's buffer takes a reply of up to this size, so it isn't counted, and is never refused. */
export const maxUncountedBytes = 64 * 1024

/** The size of a reply if it counts toward the budget, or else 0. */
export const countedBytes = (text: string): number => {
  // A UTF-16 unit takes at most three bytes, so most replies need no counting.
  const bytes = text.length * 3 <= maxUncountedBytes ? 0 : Buffer.byteLength(text)
  return bytes <= maxUncountedBytes ? 0 : bytes
}

export class UnreadReplies extends Context.Service<
  UnreadReplies,
  {
    /** Counts a reply until the entrance's Scope closes. Gives false, and counts nothing, if there is no room. */
    readonly hold: (key: string, bytes: number) => Effect.Effect<boolean, never, Scope.Scope>
  }
>()("mqdesk/runtime/UnreadReplies") {
  static readonly layer = Layer.effect(
    UnreadReplies,
    Effect.gen(function* () {
      const { limits } = yield* Settings
      const byKey = new Map<string, number>()
      let total = 0

      const add = (key: string, bytes: number) => {
        const held = (byKey.get(key) ?? 0) + bytes
        total += bytes
        if (held === 0) byKey.delete(key)
        else byKey.set(key, held)
      }

      /** A lone reply always fits, so that no setting makes a permitted result unreadable. */
      const take = (key: string, bytes: number) => {
        const held = byKey.get(key) ?? 0
        const fits =
          (held === 0 || held + bytes <= limits.unread_bytes_per_key) &&
          (total === 0 || total + bytes <= limits.unread_bytes)
        if (fits) add(key, bytes)
        return fits
      }

      return {
        hold: (key, bytes) =>
          Effect.acquireRelease(
            Effect.sync(() => take(key, bytes)),
            (isHeld) => Effect.sync(() => isHeld && add(key, -bytes)),
          ),
      }
    }),
  )
}
