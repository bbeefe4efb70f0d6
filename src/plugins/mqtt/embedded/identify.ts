// Whose credentials a client of the embedded broker gave.
import * as Effect from "effect/Effect"
import { type Caller, may } from "../../../toolkit/Caller.ts"
import { Authenticator, type Credentials, Settings } from "../../../toolkit/core.ts"
import { topics } from "../namespace.ts"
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

/** A key's caller, a user's id or, for an anonymous client, neither. */
export interface Identity {
  readonly caller?: Caller
  readonly user?: string
}

type Identify = (
  credentials: Credentials | undefined,
  address: string | undefined,
) => Effect.Effect<Identity, Refusal>

const refuse = (refusal: Refusal) => Effect.fail(refusal)

const mayLogIn = (caller: Caller) =>
  may(caller, "publish", "write") && (caller.allow?.has(topics.plugin) ?? true)

/** Tries the API keys first, then the broker's users. Logging in counts as a write. */
export const makeIdentify = Effect.gen(function* () {
  const { mcp } = yield* Settings
  const mqtt = yield* mqttSettings.read
  const authenticator = yield* Authenticator
  const users = yield* Users

  const identify: Identify = Effect.fnUntraced(function* (credentials, address) {
    if (mcp.read_only) return yield* refuse("notAuthorized")
    if (credentials === undefined) return mqtt.allow_anonymous ? {} : yield* refuse("notAuthorized")
    const { username: user, secret } = credentials
    const asUser: Effect.Effect<{ user: string } | { isBusy: true } | undefined> | undefined =
      user === undefined
        ? undefined
        : Effect.map(users.verify(user, secret, address), (isRight) =>
            isRight === "busy" ? { isBusy: true } : isRight ? { user } : undefined,
          )
    const caller = yield* Effect.mapError(
      authenticator.authenticate(credentials, address, asUser),
      // MQTT 3.1.1 has no code for "too many attempts", and clients retry after this one.
      (error): Refusal =>
        error._tag === "StoreError" || error.reason === "throttled" ? "serverUnavailable" : "badCredentials",
    )
    if ("isBusy" in caller) return yield* refuse("serverUnavailable")
    if ("user" in caller) return caller
    return mayLogIn(caller) ? { caller } : yield* refuse("notAuthorized")
  })
  return identify
})
