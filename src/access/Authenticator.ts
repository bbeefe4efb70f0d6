import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { Settings } from "../config/Settings.ts"
import type { StoreError } from "../store/StoreError.ts"
import type { Caller } from "../toolkit/Caller.ts"
import { KeyRing, type KnownKeys, secretCheck } from "./KeyRing.ts"
import { Scopes } from "./Scopes.ts"
import { apiKeyOf, digest } from "./StoredKey.ts"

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
      const keyRing = yield* KeyRing
      const { operator } = yield* Scopes
      const isOperatorSecret = operator_key && secretCheck(digest(Redacted.value(operator_key)))

      const identify = (known: KnownKeys, { username, secret }: Credentials): Caller | undefined => {
        const key = known.get(apiKeyOf(secret))
        if (key?.isSecret(secret)) {
          return username === undefined || username === key.stored.api_key || username === key.caller.name
            ? key.caller
            : undefined
        }
        return isOperatorSecret?.(secret) ? operator : undefined
      }

      return {
        authenticate: (credentials) =>
          Effect.suspend(() => {
            const recent = keyRing.recent()
            const caller = recent && identify(recent, credentials)
            // A miss reads the keys again, so that a new key works at once.
            return caller
              ? Effect.succeed(caller)
              : Effect.map(keyRing.latest, (known) => identify(known, credentials))
          }),
      }
    }),
  )
}
