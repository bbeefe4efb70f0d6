import { timingSafeEqual } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { Settings } from "../config/Settings.ts"
import type { StoreError } from "../store/StoreError.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { apiKeyOf, digest, Keys, type StoredKey } from "./Keys.ts"
import { Scopes } from "./Scopes.ts"
import * as Duration from "effect/Duration"

export interface Credentials {
  /** The `api_key`, or the key's name. A bearer has none. */
  readonly username?: string | undefined
  readonly secret: string
}

export const parseAuthorization = (header: string | undefined): Credentials | undefined => {
  const space = header?.indexOf(" ") ?? -1
  if (header === undefined || space < 0) return undefined
  const scheme = header.slice(0, space).toLowerCase()
  const value = header.slice(space + 1).trim()
  if (scheme === "bearer") return { secret: value }
  if (scheme !== "basic") return undefined
  const [username, ...rest] = Buffer.from(value, "base64").toString().split(":")
  return { username, secret: rest.join(":") }
}

/** How long the keys in memory are trusted, and so how long a revoked one can still work. */
const trustedForMs = 400

/** Compares in constant time. Hashing is a tenth of a light call, so a secret is hashed until it first matches. */
const secretCheck = (expected: Buffer) => {
  let proven: Buffer | undefined
  return (secret: string): boolean => {
    const given = Buffer.from(secret)
    if (given.length === proven?.length) return timingSafeEqual(given, proven)
    const matches = timingSafeEqual(digest(secret), expected)
    if (matches) proven = given
    return matches
  }
}

const toKnown = (key: StoredKey, declared: ReadonlySet<string>) => ({
  apiKey: key.api_key,
  isSecret: secretCheck(Buffer.from(key.secret_sha256, "hex")),
  caller: {
    name: key.name,
    role: key.role,
    scopes: key.scopes === null ? declared : new Set(key.scopes).intersection(declared),
    clusters: key.clusters === null ? undefined : new Set(key.clusters),
  } satisfies Caller,
})

export class Authenticator extends Context.Service<
  Authenticator,
  {
    /** Gives undefined for wrong credentials. It fails, rather than guess, if the keys can't be read. */
    readonly authenticate: (credentials: Credentials) => Effect.Effect<Caller | undefined, StoreError>
  }
>()("mqdesk/access/Authenticator") {
  static readonly layer = Layer.effect(
    Authenticator,
    Effect.gen(function* () {
      const { operator_key } = yield* Settings
      const keys = yield* Keys
      const { declared, operator } = yield* Scopes
      const clock = yield* Clock.Clock
      const isOperatorSecret = operator_key && secretCheck(digest(Redacted.value(operator_key)))
      let known = new Map<string, ReturnType<typeof toKnown>>()
      let revision = -1
      let readAt = -Infinity

      const now = () => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

      // Those who ask during a read share it, and its failure too, rather than each time out in turn.
      const readKeys = yield* Effect.cachedWithTTL(
        Effect.gen(function* () {
          const startedAt = now()
          const latest = yield* keys.revision
          if (latest !== revision)
            known = new Map((yield* keys.list).map((key) => [key.api_key, toKnown(key, declared)]))
          revision = latest
          readAt = startedAt
        }),
        // A finished read is never reused, not even if the wall clock is set back.
        Duration.negativeInfinity,
      )

      /** A read that was already running may have missed a change. */
      const readAfter = (time: number) =>
        Effect.flatMap(readKeys, () => (readAt > time ? Effect.void : readKeys))

      const identify = ({ username, secret }: Credentials): Caller | undefined => {
        const key = known.get(apiKeyOf(secret))
        if (key?.isSecret(secret)) {
          return username === undefined || username === key.apiKey || username === key.caller.name
            ? key.caller
            : undefined
        }
        return isOperatorSecret?.(secret) ? operator : undefined
      }

      return {
        authenticate: (credentials) =>
          Effect.suspend(() => {
            const time = now()
            const caller = time - readAt < trustedForMs ? identify(credentials) : undefined
            // A miss reads the keys again, so that a new key works at once.
            return caller ? Effect.succeed(caller) : Effect.map(readAfter(time), () => identify(credentials))
          }),
      }
    }),
  )
}
