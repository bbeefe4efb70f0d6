// Who is connected or has a persistent session, and what each subscribes to. aedes knows only the connected,
// forgets their user names, and has nothing that can be paged without copying it all.
import type { Aedes, Client } from "aedes"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Access } from "./access.ts"
import { beforeSessionDiscarded, grantsOf, socketOf } from "./aedesAdapter.ts"
import { type Counts, type Session, SessionIndex } from "./SessionIndex.ts"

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

type ConnectDetails = Pick<Session, "username" | "keepalive" | "address" | "port">

/** Keeps what each client's CONNECT packet and socket said, since aedes doesn't. */
const recordConnects = (broker: Aedes) => {
  const details = new WeakMap<Client, ConnectDetails>()
  const { preConnect } = broker
  broker.preConnect = (client, packet, done) => {
    const { remoteAddress = "", remotePort = 0 } = socketOf(client)
    details.set(client, {
      username: packet.username,
      keepalive: packet.keepalive ?? 0,
      address: remoteAddress.replace(/^::ffff:/, ""),
      port: remotePort,
    })
    preConnect(client, packet, done)
  }
  return details
}

export const trackSessions = Effect.fnUntraced(function* (
  broker: Aedes,
  { loginOf, endSession }: Access["Service"],
): Effect.fn.Return<Sessions["Service"]> {
  const clock = yield* Clock.Clock
  const connects = recordConnects(broker)
  const index = new SessionIndex()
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
    const details = connects.get(client)
    if (details === undefined) return
    const previous = byId.get(client.id)
    if (previous !== undefined) drop(previous)
    const resumed = client.clean || previous?.clean ? undefined : previous
    const session: Session = {
      ...details,
      id: client.id,
      username: loginOf(client)?.username ?? details.username,
      clean: client.clean,
      version: client.version,
      connectedAt: clock.currentTimeMillisUnsafe(),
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

  beforeSessionDiscarded(broker, (clientId) => {
    const session = byId.get(clientId)
    if (session !== undefined && !isOnline(clientId)) drop(session)
  })

  const kick = Effect.fnUntraced(function* ({ id, client }: Session) {
    if (client !== undefined)
      yield* Effect.callback<void>((resume) => client.close(() => resume(Effect.void)))
    // The client may be back already, and the stored session is then in use.
    if (!isOnline(id)) yield* endSession(id)
  }, Effect.uninterruptible)

  return { byId, filters, peaks, kick, counts: () => index.counts() }
})
