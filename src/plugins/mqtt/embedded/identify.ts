// Whose credentials a client of the embedded broker gave.
import * as Effect from "effect/Effect"
import { may } from "../../../toolkit/Caller.ts"
import { Authenticator, type Credentials, Settings } from "../../../toolkit/core.ts"
import { mqttSettings } from "../settings.ts"
import { Users } from "./Users.ts"

/** The CONNACK code of each reason to refuse a login. */
export const returnCodes = {
  identifierRejected: 2,
  serverUnavailable: 3,
  badCredentials: 4,
  notAuthorized: 5,
} as const
export type Refusal = keyof typeof returnCodes

/** A key's name, a user's id or, for an anonymous client, neither. */
export interface Identity {
  readonly key?: string
  readonly user?: string
}

export type Identify = (credentials: Credentials | undefined) => Effect.Effect<Identity, Refusal>

const refuse = (refusal: Refusal) => Effect.fail(refusal)

/** Tries the API keys first, then the broker's users. Logging in counts as a write. */
export const makeIdentify = Effect.gen(function* () {
  const { mcp } = yield* Settings
  const mqtt = yield* mqttSettings.read
  const authenticator = yield* Authenticator
  const users = yield* Users

  const identify: Identify = Effect.fnUntraced(function* (credentials) {
    if (mcp.read_only) return yield* refuse("notAuthorized")
    if (credentials === undefined) return mqtt.allow_anonymous ? {} : yield* refuse("notAuthorized")
    const caller = yield* Effect.catch(authenticator.authenticate(credentials), () =>
      refuse("serverUnavailable"),
    )
    if (caller !== undefined)
      return may(caller, "publish", "write") ? { key: caller.name } : yield* refuse("notAuthorized")
    const { username: user, secret } = credentials
    if (user !== undefined && (yield* users.verify(user, secret))) return { user }
    return yield* refuse("badCredentials")
  })
  return identify
})
