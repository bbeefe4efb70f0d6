import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { Settings } from "../config/Settings.ts"
import type { StoreError } from "../store/StoreError.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { KeyRing, type KnownKeys, secretCheck } from "./KeyRing.ts"
import { Scopes } from "./Scopes.ts"
import { apiKeyOf, digest } from "./StoredKey.ts"
import { makeTokenBuckets } from "./tokenBuckets.ts"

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

export class LoginRefused extends Data.TaggedError("LoginRefused")<{
  readonly reason: "wrong" | "expired" | "throttled"
  /** When a throttled address may try again. */
  readonly retryAfterMs?: number
}> {}

const wrong = new LoginRefused({ reason: "wrong" })

const expired = new LoginRefused({ reason: "expired" })

/** A listener on `::` sees an IPv4 client under another spelling. */
const canonical = (address: string | undefined = "") => address.replace(/^::ffff:(?=\d+\.)/i, "")

const make = Effect.gen(function* () {
  const { operator_key, limits } = yield* Settings
  const keyRing = yield* KeyRing
  const { operator } = yield* Scopes
  const clock = yield* Clock.Clock
  const isOperatorSecret = operator_key && secretCheck(digest(Redacted.value(operator_key)))
  const failures = makeTokenBuckets(limits.failed_logins_per_minute, 60_000, clock)

  const identify = (known: KnownKeys, { username, secret }: Credentials): Caller | "expired" | undefined => {
    const key = known.get(apiKeyOf(secret))
    if (key?.isSecret(secret)) {
      if (username !== undefined && username !== key.stored.api_key && username !== key.caller.name)
        return undefined
      return key.isExpired() ? "expired" : key.caller
    }
    return isOperatorSecret?.(secret) ? operator : undefined
  }

  const findRecent = (credentials: Credentials) => {
    const recent = keyRing.recent()
    const found = recent && identify(recent, credentials)
    return found === "expired" ? undefined : found
  }
  // A miss reads the keys again, so that a new key works at once.
  const findLatest = (credentials: Credentials) =>
    Effect.map(keyRing.latest, (known) => identify(known, credentials))

  const unlessThrottled = <A, E>(address: string | undefined, next: () => Effect.Effect<A, E>) => {
    const retryAfterMs = failures.waitMs(canonical(address))
    return retryAfterMs > 0 ? Effect.fail(new LoginRefused({ reason: "throttled", retryAfterMs })) : next()
  }

  /** It asks the throttle after the check, since guesses that were sent together all pass it before. */
  const settle = <A>(address: string | undefined, found: A | undefined) =>
    unlessThrottled(address, () => {
      if (found !== undefined) return Effect.succeed(found)
      failures.take(canonical(address))
      return Effect.fail(wrong)
    })

  const authenticate = <A = never>(
    credentials: Credentials,
    address: string | undefined,
    checkOwn?: Effect.Effect<A | undefined>,
  ) => {
    type Outcome = Effect.Effect<Caller | A, LoginRefused | StoreError>
    const decide = (caller: Caller | "expired" | undefined): Outcome => {
      if (caller === "expired") return Effect.fail(expired)
      // API keys can't be guessed, so they work from a throttled address, which may be a proxy that all
      // clients share. The operator key and passwords are a person's choice, so no guess may be confirmed.
      if (caller !== undefined && caller !== operator) return Effect.succeed(caller)
      if (caller !== undefined || checkOwn === undefined) return settle(address, caller)
      return unlessThrottled(address, () => Effect.flatMap(checkOwn, (own) => settle(address, own)))
    }
    return Effect.suspend((): Outcome => {
      const recent = findRecent(credentials)
      // Were the operator key answered without a read, the speed of a refusal would confirm it.
      const isDecided =
        recent !== undefined && (recent !== operator || failures.waitMs(canonical(address)) === 0)
      return isDecided ? decide(recent) : Effect.flatMap(findLatest(credentials), decide)
    })
  }

  const recheck = (credentials: Credentials) =>
    Effect.suspend(() => {
      const recent = findRecent(credentials)
      return recent
        ? Effect.succeed(recent)
        : Effect.map(findLatest(credentials), (found) => (found === "expired" ? undefined : found))
    })

  return Authenticator.of({ authenticate, recheck })
})

/** Checks credentials for every port. Both methods fail, rather than guess, if the keys can't be read. */
export class Authenticator extends Context.Service<
  Authenticator,
  {
    /**
     * Checks a login, and counts a wrong one against its address. If the credentials are no key, `checkOwn`
     * may find an account of the plugin's own, under the same throttle.
     */
    readonly authenticate: <A = never>(
      credentials: Credentials,
      address: string | undefined,
      checkOwn?: Effect.Effect<A | undefined>,
    ) => Effect.Effect<Caller | A, LoginRefused | StoreError>
    /** Whether a key that has logged in still works. It is not throttled, so never give it a new login. */
    readonly recheck: (credentials: Credentials) => Effect.Effect<Caller | undefined, StoreError>
  }
>()("mqdesk/access/Authenticator") {
  static readonly layer: Layer.Layer<Authenticator, never, Settings | KeyRing | Scopes> = Layer.effect(
    Authenticator,
    make,
  )
}
