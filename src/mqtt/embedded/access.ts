// Who may use the embedded broker's port, and for what.
import type { Aedes, AuthenticateError, Client } from "aedes"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { Authenticator, type Credentials } from "../../access/Authenticator.ts"
import { may } from "../../access/Caller.ts"
import { Settings } from "../../config/Settings.ts"
import { filterProblem, topicProblem } from "../topics.ts"
import { SessionOwners } from "./SessionOwners.ts"

/** With the time for which the Authenticator trusts its keys, this stays under a second. */
const recheckInterval = "250 millis"

const returnCodes = {
  identifierRejected: 2,
  serverUnavailable: 3,
  badCredentials: 4,
  notAuthorized: 5,
} as const
type Refusal = keyof typeof returnCodes

/** Installs the broker's login and topic checks, and disconnects clients whose key stops working. */
export const enforceAccess = Effect.fnUntraced(function* (broker: Aedes) {
  const { mqtt, mcp } = yield* Settings
  const authenticator = yield* Authenticator
  const fork = yield* FiberSet.makeRuntime()
  const owners = new SessionOwners()
  const admitted = new WeakSet<Client>()
  // Grouped by secret, so that a fleet on one key costs one check.
  const logins = new Map<string, Set<Client>>()

  /** Gives the key's name, or nothing for an anonymous client. Logging in counts as a write. */
  const identify = Effect.fnUntraced(function* (
    credentials: Credentials | undefined,
  ): Effect.fn.Return<string | undefined, Refusal> {
    if (mcp.read_only) return yield* Effect.fail("notAuthorized" as const)
    if (credentials === undefined)
      return mqtt.allow_anonymous ? undefined : yield* Effect.fail("notAuthorized" as const)
    const caller = yield* Effect.mapError(
      authenticator.authenticate(credentials),
      () => "serverUnavailable" as const,
    )
    if (caller === undefined) return yield* Effect.fail("badCredentials" as const)
    return may(caller, "publish", "write") ? caller.name : yield* Effect.fail("notAuthorized" as const)
  })

  const watch = (client: Client, secret: string) => {
    const clients = logins.get(secret) ?? new Set()
    logins.set(secret, clients.add(client))
    client.conn.once("close", () => {
      clients.delete(client)
      if (clients.size === 0) logins.delete(secret)
    })
  }

  const admit = Effect.fnUntraced(function* (client: Client, credentials: Credentials | undefined) {
    const identity = yield* identify(credentials)
    // A client that left meanwhile has no "close" to come, which would leave its claim in place.
    if (client.conn.destroyed) return yield* Effect.fail("serverUnavailable" as const)
    const release = owners.claim(client.id, identity, !client.clean)
    if (release === undefined) return yield* Effect.fail("identifierRejected" as const)
    client.conn.once("close", release)
    if (credentials !== undefined) watch(client, credentials.secret)
    admitted.add(client)
  })

  const expel = (clients: Iterable<Client>) => {
    for (const client of clients) {
      // First, so that its will is refused too.
      admitted.delete(client)
      client.close()
    }
  }

  const recheck = Effect.suspend(() =>
    Effect.forEach(
      [...logins],
      ([secret, clients]) => Effect.catch(identify({ secret }), () => Effect.sync(() => expel(clients))),
      {
        discard: true,
      },
    ),
  )

  broker.authenticate = (client, username, password, done) => {
    const credentials = password?.length ? { username, secret: password.toString() } : undefined
    const refuse = (refusal: Refusal) =>
      done(
        Object.assign(new Error(refusal), { returnCode: returnCodes[refusal] }) as AuthenticateError,
        false,
      )
    fork(Effect.match(admit(client, credentials), { onSuccess: () => done(null, true), onFailure: refuse }))
  }

  // MQTT 3.1.1 can't refuse one publish, so an error here closes the connection without an acknowledgement.
  broker.authorizePublish = (client, { topic }, done) => {
    const problem = client !== null && admitted.has(client) ? topicProblem(topic) : "not logged in"
    done(problem === undefined ? null : new Error(problem))
  }

  broker.authorizeSubscribe = (client, subscription, done) =>
    done(null, admitted.has(client) && filterProblem(subscription.topic) === undefined ? subscription : null)

  yield* recheck.pipe(Effect.delay(recheckInterval), Effect.forever, Effect.forkScoped)
})
