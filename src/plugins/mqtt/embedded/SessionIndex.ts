import type { Client } from "aedes"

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

/** About what a subscription takes in memory, where each level is a node of two trees. */
export const subscriptionBytes = (filter: string): number =>
  4 * filter.length + 500 * filter.split("/").length

export type Counts = Record<"connected" | "sessions" | "subscriptions" | "topics", number>

/** The sessions by client id, with running counts so that no read has to scan them. */
export class SessionIndex {
  readonly byId = new Map<string, Session>()
  /** How many sessions hold each filter. */
  readonly filters = new Map<string, number>()
  readonly peaks: Counts = { connected: 0, sessions: 0, subscriptions: 0, topics: 0 }
  subscriptionBytes = 0
  #connected = 0
  #subscriptions = 0

  counts(): Counts {
    return {
      connected: this.#connected,
      sessions: this.byId.size,
      subscriptions: this.#subscriptions,
      topics: this.filters.size,
    }
  }

  updatePeaks(): void {
    const now = this.counts()
    for (const name of Object.keys(now) as Array<keyof Counts>)
      this.peaks[name] = Math.max(this.peaks[name], now[name])
  }

  add(session: Session): void {
    this.byId.set(session.id, session)
    if (session.client !== undefined) this.#connected++
  }

  /** An undefined QoS removes the subscription. */
  setSubscription(session: Session, filter: string, qos: number | undefined): void {
    const sizeBefore = session.subscriptions.size
    if (qos === undefined) session.subscriptions.delete(filter)
    else session.subscriptions.set(filter, qos)
    const change = session.subscriptions.size - sizeBefore
    this.#subscriptions += change
    this.subscriptionBytes += change * subscriptionBytes(filter)
    const holders = (this.filters.get(filter) ?? 0) + change
    if (holders === 0) this.filters.delete(filter)
    else this.filters.set(filter, holders)
  }

  /** A clean session ends with its connection. A persistent one stays, offline. */
  disconnect(session: Session, at: number): void {
    if (session.client === undefined) return
    this.#connected--
    session.client = undefined
    session.disconnectedAt = at
    if (session.clean) this.remove(session)
  }

  /** Does nothing if a newer session has taken the id. */
  remove(session: Session): void {
    if (this.byId.get(session.id) !== session) return
    for (const filter of session.subscriptions.keys()) this.setSubscription(session, filter, undefined)
    this.byId.delete(session.id)
  }
}
