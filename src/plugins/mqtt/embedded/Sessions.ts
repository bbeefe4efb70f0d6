// Who is connected or has a persistent session, and what each subscribes to. aedes knows only the connected,
// forgets their user names, and has nothing that can be paged without copying it all.
import type { Socket } from "node:net"
import type { Aedes, Client } from "aedes"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Access } from "./access.ts"

export interface Session {
  readonly id: string
  readonly username: string | undefined
  readonly address: string
  readonly port: number
  readonly keepalive: number
  readonly clean: boolean
  readonly version: number
  readonly connectedAt: number
  disconnectedAt: number | undefined
  client: Client | undefined
  /** QoS by filter. */
  readonly subscriptions: Map<string, number>
  /** Counted from the broker's side, across the session's connections. */
  readonly messages: { received: number; receivedBytes: number; sent: number; lastTopic?: string }
}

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

type Counts = Record<"connected" | "sessions" | "subscriptions" | "topics", number>

/** What aedes's types leave out. */
interface Persistence {
  cleanSubscriptions: (client: { readonly id: string }) => Promise<void>
}

const grantsOf = (client: Client) =>
  (client as Client & { readonly subscriptions: Record<string, { readonly qos: number }> }).subscriptions

export const trackSessions = Effect.fnUntraced(function* (
  broker: Aedes,
  { loginOf, endSession }: Access["Service"],
): Effect.fn.Return<Sessions["Service"]> {
  const clock = yield* Clock.Clock
  const { persistence } = broker as Aedes & { readonly persistence: Persistence }
  const logins = new WeakMap<Client, Pick<Session, "username" | "keepalive" | "address" | "port">>()
  const byId = new Map<string, Session>()
  const filters = new Map<string, number>()
  const peaks: Counts = { connected: 0, sessions: 0, subscriptions: 0, topics: 0 }
  let connected = 0
  let subscriptions = 0

  const counts = () => ({ connected, sessions: byId.size, subscriptions, topics: filters.size })

  const notePeaks = () => {
    const now = counts()
    for (const name of Object.keys(peaks) as Array<keyof Counts>)
      peaks[name] = Math.max(peaks[name], now[name])
  }

  /** No QoS removes the subscription. */
  const setSubscription = (session: Session, filter: string, qos: number | undefined) => {
    const change = Number(qos !== undefined) - Number(session.subscriptions.has(filter))
    if (qos === undefined) session.subscriptions.delete(filter)
    else session.subscriptions.set(filter, qos)
    subscriptions += change
    const holders = (filters.get(filter) ?? 0) + change
    if (holders === 0) filters.delete(filter)
    else filters.set(filter, holders)
  }

  // From what aedes granted, since its events also name the filters that it refused.
  const refresh = (client: Client, changed: ReadonlyArray<string>) => {
    const session = byId.get(client.id)
    if (session?.client !== client) return
    for (const filter of changed) setSubscription(session, filter, grantsOf(client)[filter]?.qos)
    notePeaks()
  }

  const forget = (session: Session) => {
    if (byId.get(session.id) !== session) return
    for (const filter of session.subscriptions.keys()) setSubscription(session, filter, undefined)
    byId.delete(session.id)
  }

  const leave = (session: Session) => {
    if (session.client === undefined) return
    connected--
    session.client = undefined
    session.disconnectedAt = clock.currentTimeMillisUnsafe()
    if (session.clean) forget(session)
  }

  const { preConnect } = broker
  broker.preConnect = (client, packet, done) => {
    const { remoteAddress = "", remotePort = 0 } = client.conn as Socket
    const address = remoteAddress.replace(/^::ffff:/, "")
    logins.set(client, {
      username: packet.username,
      keepalive: packet.keepalive ?? 0,
      address,
      port: remotePort,
    })
    preConnect(client, packet, done)
  }

  broker.on("client", (client) => {
    const login = logins.get(client)
    if (login === undefined) return
    const previous = byId.get(client.id)
    if (previous !== undefined) {
      leave(previous)
      forget(previous)
    }
    const resumed = client.clean || previous?.clean ? undefined : previous
    const session: Session = {
      ...login,
      id: client.id,
      username: loginOf(client)?.username ?? login.username,
      clean: client.clean,
      version: client.version,
      connectedAt: clock.currentTimeMillisUnsafe(),
      disconnectedAt: undefined,
      client,
      subscriptions: new Map(),
      messages: resumed?.messages ?? { received: 0, receivedBytes: 0, sent: 0 },
    }
    byId.set(session.id, session)
    connected++
    refresh(client, Object.keys(grantsOf(client)))
    if (client.conn.destroyed) leave(session)
    else client.conn.once("close", () => leave(session))
  })
  broker.on("subscribe", (asked, client) =>
    refresh(
      client,
      asked.map(({ topic }) => topic),
    ),
  )
  broker.on("unsubscribe", (changed, client) => refresh(client, changed))

  // Every end of a stored session passes here: a kick, a clean start, the removal of its user.
  const cleanSubscriptions = persistence.cleanSubscriptions.bind(persistence)
  persistence.cleanSubscriptions = (client) => {
    const session = byId.get(client.id)
    if (session !== undefined && session.client?.closed !== false) {
      leave(session)
      forget(session)
    }
    return cleanSubscriptions(client)
  }

  const kick = Effect.fnUntraced(function* ({ id, client }: Session) {
    if (client !== undefined)
      yield* Effect.callback<void>((resume) => client.close(() => resume(Effect.void)))
    // The client may be back already, and the stored session is then in use.
    if (byId.get(id)?.client?.closed !== false) yield* endSession(id)
  }, Effect.uninterruptible)

  return { byId, filters, counts, peaks, kick }
})
