// Who may use the embedded broker's port.
import type { Aedes, AuthenticateError, Client } from "aedes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { nameOfOwner } from "../../../toolkit/Caller.ts"
import { isConnected, type SessionStore, socketOf } from "./aedesAdapter.ts"
import { Bans, type Peer } from "./Bans.ts"
import { type Identity, makeIdentify, type Refusal, returnCodes } from "./identify.ts"
import { watchKeys } from "./revocation.ts"
import type { Subject } from "./Rules.ts"
import { SessionOwners } from "./SessionOwners.ts"

type Login = Identity & Peer & Subject

/** A user and a key may share a name, but not their sessions. */
const ownerOf = ({ caller, user }: Identity) =>
  caller !== undefined ? `key:${caller.owner}` : user !== undefined ? `user:${user}` : "anonymous"

/** Whether the owner is an earlier key of the same name, which has therefore been revoked. */
const isPredecessor = (owner: string | undefined, { caller }: Identity) => {
  const key = owner?.match(/^key:(.*)/s)?.[1]
  return key !== undefined && key !== caller?.owner && nameOfOwner(key) === caller?.name
}

export class Access extends Context.Service<
  Access,
  {
    readonly loginOf: (client: Client) => Login | undefined
    /** Disconnects clients, without their wills. */
    readonly disconnectWhere: (unwanted: (login: Login) => boolean) => void
    /** Drops a disconnected client's session, and frees its id for others. */
    readonly endSession: (clientId: string) => Effect.Effect<void>
    /** Leaves nothing for a later user of the same name to inherit. */
    readonly forgetUser: (id: string) => Effect.Effect<void>
  }
>()("mqdesk/mqtt/Access") {}

/** Installs the broker's login check, and disconnects clients whose key stops working. */
export const enforceAccess = Effect.fnUntraced(function* (broker: Aedes, store: SessionStore) {
  const identify = yield* makeIdentify
  const bans = yield* Bans
  const fork = yield* FiberSet.makeRuntime()
  const owners = new SessionOwners()
  // Outlives the connection, since a will is authorized after the connection has closed.
  const admitted = new WeakMap<Client, Login>()
  const connected = new Map<Client, Login>()

  const disconnect = (client: Client) => {
    // First, so that its will is refused too.
    admitted.delete(client)
    client.close()
  }
  const watchKey = yield* watchKeys(disconnect)

  const admit = Effect.fnUntraced(function* (client: Client, username?: string, secret?: string) {
    const identity = yield* identify(
      secret ? { username, secret } : undefined,
      socketOf(client).remoteAddress,
    )
    if (isPredecessor(owners.ownerOf(client.id), identity)) {
      disconnectWhere(({ clientId }) => clientId === client.id)
      yield* endSession(client.id)
    }
    // A client that left meanwhile has no "close" to come, which would leave its claim in place.
    if (client.conn.destroyed) return yield* Effect.fail("serverUnavailable" as const)
    const login: Login = {
      ...identity,
      clientId: client.id,
      username: identity.caller?.name ?? identity.user,
      usernames: [username, identity.caller?.name].filter((name) => name !== undefined),
      address: socketOf(client).remoteAddress,
    }
    if (bans.isBanned(login)) return yield* Effect.fail("notAuthorized" as const)
    const release = owners.claim(client.id, ownerOf(identity), !client.clean)
    if (release === undefined) return yield* Effect.fail("identifierRejected" as const)
    client.conn.once("close", () => {
      connected.delete(client)
      release()
    })
    if (secret && identity.caller !== undefined) watchKey(client, secret)
    admitted.set(client, login)
    connected.set(client, login)
  })

  broker.authenticate = (client, username, password, done) => {
    const refuse = (refusal: Refusal) =>
      done(
        Object.assign(new Error(refusal), { returnCode: returnCodes[refusal] }) as AuthenticateError,
        false,
      )
    const admission = admit(client, username, password?.toString())
    fork(Effect.match(admission, { onSuccess: () => done(null, true), onFailure: refuse }))
  }

  const disconnectWhere = (unwanted: (login: Login) => boolean) => {
    for (const [client, login] of connected) if (unwanted(login)) disconnect(client)
  }

  const endSession = (clientId: string) =>
    Effect.promise(async () => {
      await store.discard(clientId)
      // Its owner may have come back in the meantime.
      if (isConnected(broker, clientId)) return
      owners.release(clientId)
    })

  return Access.of({
    loginOf: (client) => admitted.get(client),
    disconnectWhere,
    endSession,
    forgetUser: (user) =>
      Effect.suspend(() => {
        disconnectWhere((login) => login.user === user)
        return Effect.forEach(owners.idsOf(ownerOf({ user })), endSession, { discard: true })
      }),
  })
})
