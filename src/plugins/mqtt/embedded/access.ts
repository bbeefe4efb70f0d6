// Who may use the embedded broker's port.
import type { Socket } from "node:net"
import type { Aedes, AuthenticateError, Client } from "aedes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { Authenticator, type Credentials, Settings } from "../../../toolkit/core.ts"
import { may } from "../../../toolkit/Caller.ts"
import { Bans, type Peer } from "./Bans.ts"
import type { Subject } from "./Rules.ts"
import { SessionOwners } from "./SessionOwners.ts"
import type { Store } from "./store.ts"
import { Users } from "./Users.ts"
import { mqttSettings } from "../settings.ts"

/** With the time for which the Authenticator trusts its keys, this stays under a second. */
const recheckInterval = "250 millis"

const returnCodes = {
  identifierRejected: 2,
  serverUnavailable: 3,
  badCredentials: 4,
  notAuthorized: 5,
} as const
type Refusal = keyof typeof returnCodes

/** A key's name, a user's id or, for an anonymous client, neither. */
export interface Identity {
  readonly key?: string
  readonly user?: string
}

type Login = Identity & Peer & Subject

/** A user and a key may share a name, but not their sessions. */
const ownerOf = ({ key, user }: Identity) =>
  key !== undefined ? `key:${key}` : user !== undefined ? `user:${user}` : "anonymous"

export class Access extends Context.Service<
  Access,
  {
    readonly loginOf: (client: Client) => Login | undefined
    /** Disconnects clients, without their wills. */
    readonly expel: (unwanted: (login: Login) => boolean) => void
    /** Drops a disconnected client's session, and frees its id for others. */
    readonly endSession: (clientId: string) => Effect.Effect<void>
    /** Leaves nothing for a later user of the same name to inherit. */
    readonly forgetUser: (id: string) => Effect.Effect<void>
  }
>()("mqdesk/mqtt/Access") {}

/** Installs the broker's login check, and disconnects clients whose key stops working. */
export const enforceAccess = Effect.fnUntraced(function* (broker: Aedes, store: Store) {
  const { mcp } = yield* Settings
  const mqtt = yield* mqttSettings.read
  const authenticator = yield* Authenticator
  const bans = yield* Bans
  const users = yield* Users
  const fork = yield* FiberSet.makeRuntime()
  const owners = new SessionOwners()
  // Outlives the connection, for the sake of its will.
  const admitted = new WeakMap<Client, Login>()
  const connected = new Map<Client, Login>()
  // Grouped by secret, so that a fleet on one key costs one check.
  const bySecret = new Map<string, Set<Client>>()

  /** Logging in counts as a write. */
  const identify = Effect.fnUntraced(function* (
    credentials: Credentials | undefined,
  ): Effect.fn.Return<Identity, Refusal> {
    if (mcp.read_only) return yield* Effect.fail("notAuthorized" as const)
    if (credentials === undefined)
      return mqtt.allow_anonymous ? {} : yield* Effect.fail("notAuthorized" as const)
    const caller = yield* Effect.mapError(
      authenticator.authenticate(credentials),
      () => "serverUnavailable" as const,
    )
    if (caller !== undefined)
      return may(caller, "publish", "write")
        ? { key: caller.name }
        : yield* Effect.fail("notAuthorized" as const)
    const { username: user, secret } = credentials
    if (user !== undefined && (yield* users.verify(user, secret))) return { user }
    return yield* Effect.fail("badCredentials" as const)
  })

  const watch = (client: Client, secret: string) => {
    const clients = bySecret.get(secret) ?? new Set()
    bySecret.set(secret, clients.add(client))
    client.conn.once("close", () => {
      clients.delete(client)
      if (clients.size === 0) bySecret.delete(secret)
    })
  }

  const admit = Effect.fnUntraced(function* (client: Client, username?: string, secret?: string) {
    const identity = yield* identify(secret ? { username, secret } : undefined)
    // A client that left meanwhile has no "close" to come, which would leave its claim in place.
    if (client.conn.destroyed) return yield* Effect.fail("serverUnavailable" as const)
    const login: Login = {
      ...identity,
      clientId: client.id,
      username: identity.key ?? identity.user,
      usernames: [username, identity.key].filter((name) => name !== undefined),
      address: (client.conn as Socket).remoteAddress,
    }
    if (bans.keepsOut(login)) return yield* Effect.fail("notAuthorized" as const)
    const release = owners.claim(client.id, ownerOf(identity), !client.clean)
    if (release === undefined) return yield* Effect.fail("identifierRejected" as const)
    client.conn.once("close", () => {
      connected.delete(client)
      release()
    })
    if (secret && identity.key !== undefined) watch(client, secret)
    admitted.set(client, login)
    connected.set(client, login)
  })

  const close = (client: Client) => {
    // First, so that its will is refused too.
    admitted.delete(client)
    client.close()
  }

  const recheck = Effect.suspend(() =>
    Effect.forEach(
      [...bySecret],
      ([secret, clients]) =>
        Effect.catch(identify({ secret }), () => Effect.sync(() => clients.forEach(close))),
      { discard: true },
    ),
  )

  broker.authenticate = (client, username, password, done) => {
    const refuse = (refusal: Refusal) =>
      done(
        Object.assign(new Error(refusal), { returnCode: returnCodes[refusal] }) as AuthenticateError,
        false,
      )
    const admission = admit(client, username, password?.toString())
    fork(Effect.match(admission, { onSuccess: () => done(null, true), onFailure: refuse }))
  }

  const expel = (unwanted: (login: Login) => boolean) => {
    for (const [client, login] of connected) if (unwanted(login)) close(client)
  }

  const endSession = (clientId: string) =>
    Effect.promise(async () => {
      await store.discard(clientId)
      // Its owner may have come back in the meantime.
      if ((broker as Aedes & { clients: Record<string, Client> }).clients[clientId]?.closed === false) return
      owners.release(clientId)
    })

  yield* recheck.pipe(Effect.delay(recheckInterval), Effect.forever, Effect.forkScoped)
  return Access.of({
    loginOf: (client) => admitted.get(client),
    expel,
    endSession,
    forgetUser: (user) =>
      Effect.suspend(() => {
        expel((login) => login.user === user)
        return Effect.forEach(owners.idsOf(ownerOf({ user })), endSession, { discard: true })
      }),
  })
})
