import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Layer from "effect/Layer"
import type { StoreError } from "../store/StoreError.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { KeyRing, type KnownKeys } from "./KeyRing.ts"

export interface ListedKey {
  readonly caller: Caller
  /** The agent names that it was given beside its own. */
  readonly agents: ReadonlyArray<string>
  readonly isExpired: () => boolean
}

/** A new array after each change, so that a plugin can keep an index of it. */
export type KeyList = ReadonlyArray<ListedKey>

const listOf = memoize((known: KnownKeys): KeyList =>
  [...known.values()].map(({ caller, stored, isExpired }) => ({
    caller,
    agents: stored.agents ?? [],
    isExpired,
  })),
)

/** The API keys that have not been revoked, without their secrets. */
export class KeyDirectory extends Context.Service<
  KeyDirectory,
  {
    /** It may be up to half a second old. */
    readonly recent: Effect.Effect<KeyList, StoreError>
    /** It has every change that was confirmed before it was asked for. */
    readonly latest: Effect.Effect<KeyList, StoreError>
  }
>()("mqdesk/access/KeyDirectory") {
  static readonly layer = Layer.effect(
    KeyDirectory,
    Effect.map(KeyRing, (keyRing) => {
      const latest = Effect.map(keyRing.latest, listOf)
      const recent = Effect.suspend(() => {
        const known = keyRing.recent()
        return known ? Effect.succeed(listOf(known)) : latest
      })
      return { recent, latest }
    }),
  )
}
