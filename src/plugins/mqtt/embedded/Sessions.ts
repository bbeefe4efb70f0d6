// Who is connected or has a persistent session, and what each subscribes to. aedes knows only the connected,
// forgets their user names, and has nothing that can be paged without copying it all.
import type { Aedes, Client } from "aedes"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Access } from "./access.ts"
import { grantsOf, hasConnected } from "./aedesAdapter.ts"
import type { Refused } from "./logRefusals.ts"
import { type Counts, type Session, SessionIndex, subscriptionBytes } from "./SessionIndex.ts"
import type { SessionStore } from "./stored/SessionStore.ts"

export class Sessions extends Context.Service<
  Sessions,
  {
    readonly byId: ReadonlyMap<string, Session>
    /** How many sessions hold each filter. */
    readonly filters: ReadonlyMap<string, number>
    readonly counts: () => Counts
    /** The highest of each count since the start. */
    readonly peaks: Readonly<Counts>
    /** Disconnects the client and discards its session, queue included. */
    readonly kick: (session: Session) => Effect.Effect<void>
  }
>()("mqdesk/mqtt/Sessions") {}

const maxSessionSubscriptions = 1000
const maxSubscriptionBytes = 256 * 1024 * 1024

const indexOfStored = (store: SessionStore) => {
  const index = new SessionIndex()
  for (const { clientId, visit, leftAt, subscriptions } of store.byClientId.values()) {
    const session: Session = {
      ...visit,
      id: clientId,
      clean: false,
      disconnectedAt: leftAt,
      client: undefined,
      subscriptions: new Map(),
      messages: { received: 0, receivedBytes: 0, sent: 0 },
    }
    index.add(session)
    for (const [filter, qos] of subscriptions) index.setSubscription(session, filter, qos)
  }
  index.updatePeaks()
  return index
}

/** Refuses a subscription that is over a limit, and stores a persistent one before it is acknowledged. */
const admitSubscriptions = (broker: Aedes, index: SessionIndex, store: SessionStore, refused: Refused) => {
  const limitReached = ({ subscriptions }: Session, filter: string) => {
    if (subscriptions.has(filter)) return undefined
    if (subscriptions.size >= maxSessionSubscriptions)
      return `a session may have ${maxSessionSubscriptions} subscriptions`
    const isOver = index.subscriptionBytes + subscriptionBytes(filter) > maxSubscriptionBytes
    return isOver ? "the broker has no room for more subscriptions" : undefined
  }
  const { authorizeSubscribe } = broker
  broker.authorizeSubscribe = (client, subscription, done) =>
    authorizeSubscribe(client, subscription, (error, granted) => {
      if (error || !granted || !hasConnected(client)) return done(error, granted)
      const session = index.byId.get(client.id)
      if (session?.client !== client) return done(null, null)
      const limit = limitReached(session, granted.topic)
      if (limit !== undefined) {
        refused(session.address, limit)
        return done(null, null)
      }
      index.setSubscription(session, granted.topic, granted.qos)
      if (client.clean) return done(null, granted)
      store.subscribe(client.id, granted.topic, granted.qos).then(() => done(null, granted), done)
    })
}

/** Wraps `authorizeSubscribe`, so call it once that is set. */
export const trackSessions = Effect.fnUntraced(function* (
  broker: Aedes,
  { loginOf, endSession }: Access["Service"],
  store: SessionStore,
  refused: Refused,
): Effect.fn.Return<Sessions["Service"]> {
  const clock = yield* Clock.Clock
  const index = indexOfStored(store)
  admitSubscriptions(broker, index, store, refused)
  const { byId, filters, peaks } = index

  const disconnect = (session: Session) => index.disconnect(session, clock.currentTimeMillisUnsafe())

  const drop = (session: Session) => {
    disconnect(session)
    index.remove(session)
  }

  // Reads what aedes granted, since its events also name the filters that it refused.
  const syncSubscriptions = (client: Client, changed: ReadonlyArray<string>) => {
    const session = byId.get(client.id)
    if (session?.client !== client) return
    for (const filter of changed) index.setSubscription(session, filter, grantsOf(client)[filter]?.qos)
    index.updatePeaks()
  }

  broker.on("client", (client) => {
    const visit = loginOf(client)?.visit
    if (visit === undefined) return
    const previous = byId.get(client.id)
    if (previous !== undefined) drop(previous)
    const resumed = client.clean || previous?.clean ? undefined : previous
    const session: Session = {
      ...visit,
      id: client.id,
      clean: client.clean,
      disconnectedAt: undefined,
      client,
      subscriptions: new Map(),
      messages: resumed?.messages ?? { received: 0, receivedBytes: 0, sent: 0 },
    }
    index.add(session)
    syncSubscriptions(client, Object.keys(grantsOf(client)))
    if (client.conn.destroyed) disconnect(session)
    else client.conn.once("close", () => disconnect(session))
  })
  broker.on("subscribe", (requested, client) => {
    const changed = requested.map(({ topic }) => topic)
    syncSubscriptions(client, changed)
  })
  broker.on("unsubscribe", (changed, client) => syncSubscriptions(client, changed))

  const isOnline = (clientId: string) => byId.get(clientId)?.client?.closed === false

  store.onDiscard = (clientId) => {
    const session = byId.get(clientId)
    if (session !== undefined && !isOnline(clientId)) drop(session)
  }

  const kick = Effect.fnUntraced(function* ({ id, client }: Session) {
    if (client !== undefined)
      yield* Effect.callback<void>((resume) => client.close(() => resume(Effect.void)))
    // The client may be back already, and the stored session is then in use.
    if (!isOnline(id)) yield* endSession(id)
  }, Effect.uninterruptible)

  return { byId, filters, peaks, kick, counts: () => index.counts() }
})
