import { timingSafeEqual } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { StoreError } from "../store/StoreError.ts"
import type { Caller, Standing } from "../toolkit/Caller.ts"
import { parseAllow } from "../toolkit/Confinement.ts"
import * as ended from "./accessEnded.ts"
import { Keys } from "./Keys.ts"
import { Scopes } from "./Scopes.ts"
import { digest, expiryOf, ownerOf, type StoredKey } from "./StoredKey.ts"

/** How long the keys in memory are trusted, and so how long a revoked one can still work. */
const trustedForMs = 400

/** Compares in constant time. Hashing is a tenth of a light call, so a secret is hashed until it first matches. */
export const secretCheck = (expected: Buffer) => {
  let proven: Buffer | undefined
  return (secret: string): boolean => {
    const given = Buffer.from(secret)
    if (given.length === proven?.length) return timingSafeEqual(given, proven)
    const matches = timingSafeEqual(digest(secret), expected)
    if (matches) proven = given
    return matches
  }
}

export interface KnownKey {
  readonly stored: StoredKey
  readonly isSecret: (secret: string) => boolean
  readonly isExpired: () => boolean
  readonly caller: Caller
}

const expiryCheck = (expiresAt: number, clock: Clock.Clock) => () =>
  expiresAt !== Infinity && clock.currentTimeMillisUnsafe() >= expiresAt

const toKnown = (
  key: StoredKey,
  declared: ReadonlySet<string>,
  standing: Standing,
  clock: Clock.Clock,
): KnownKey => ({
  stored: key,
  isSecret: secretCheck(Buffer.from(key.secret_hash, "hex")),
  isExpired: expiryCheck(expiryOf(key), clock),
  caller: {
    name: key.name,
    owner: ownerOf(key),
    role: key.role,
    scopes: key.scopes === null ? declared : new Set(key.scopes).intersection(declared),
    clusters: key.clusters === null ? undefined : new Set(key.clusters),
    allow: key.allow && parseAllow(key.allow),
    standing,
  },
})

/** By `api_key`. It is a new map after each change. */
export type KnownKeys = ReadonlyMap<string, KnownKey>

/** The keys, held in memory. */
export class KeyRing extends Context.Service<
  KeyRing,
  {
    /** The keys, if they were read recently enough to be trusted. */
    readonly recent: () => KnownKeys | undefined
    /** Reads the keys again. It fails, rather than guess, if they can't be read. */
    readonly latest: Effect.Effect<KnownKeys, StoreError>
  }
>()("mqdesk/access/KeyRing") {
  static readonly layer = Layer.effect(
    KeyRing,
    Effect.gen(function* () {
      const keys = yield* Keys
      const { declared } = yield* Scopes
      const clock = yield* Clock.Clock
      let known: KnownKeys = new Map()
      let revision = -1
      let readAt = -Infinity

      const now = () => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

      const recent = () => (now() - readAt < trustedForMs ? known : undefined)

      // It goes by `api_key`, which a rotation replaces and no other key's change touches.
      const standingOf = ({ api_key }: StoredKey): Standing => ({
        isTrusted: () => recent()?.get(api_key)?.isExpired() === false,
        confirm: Effect.matchEffect(
          Effect.suspend(() => latest),
          {
            onFailure: () => Effect.fail(ended.unconfirmed),
            onSuccess: (current) => {
              const key = current.get(api_key)
              if (key === undefined) return Effect.fail(ended.keyRevoked)
              return key.isExpired() ? Effect.fail(ended.keyExpired) : Effect.void
            },
          },
        ),
      })

      const hold = (stored: ReadonlyArray<StoredKey>) => {
        known = new Map(stored.map((key) => [key.api_key, toKnown(key, declared, standingOf(key), clock)]))
      }

      // Those who ask during a read share it, and its failure too, rather than each time out in turn.
      const readKeys = yield* Effect.cachedWithTTL(
        Effect.gen(function* () {
          const startedAt = now()
          const current = yield* keys.revision
          if (current !== revision) hold(yield* keys.list)
          revision = current
          readAt = startedAt
        }),
        // A finished read is never reused, not even if the wall clock is set back.
        Duration.negativeInfinity,
      )

      const latest: Effect.Effect<KnownKeys, StoreError> = Effect.gen(function* () {
        const askedAt = now()
        yield* readKeys
        // A read that was already running may have missed a change.
        if (readAt <= askedAt) yield* readKeys
        return known
      })

      return { recent, latest }
    }),
  )
}
