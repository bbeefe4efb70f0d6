// Persistent sessions, connected or not: their owners, subscriptions and queues.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Jobs from "../../../../toolkit/Jobs.ts"
import type { QoS } from "../../MqttBroker.ts"
import { type MqttSettings, mqttSettings } from "../../settings.ts"
import { Drops } from "../Drops.ts"
import { FilterTree } from "../FilterTree.ts"
import { PacketIds } from "../PacketIds.ts"
import { RetainedBacklog } from "../RetainedBacklog.ts"
import { Holdings } from "./Holdings.ts"
import { Journal } from "./Journal.ts"
import { type Queue, Queues } from "./Queues.ts"
import { SessionDatabase } from "./state.ts"
import { openTables, type Tables, type Visit } from "./tables.ts"

export interface StoredSession extends Queue {
  visit: Visit
  connections: number
  leftAt: number
  readonly subscriptions: Map<string, QoS>
  /** Changes of subscriptions that are still being written, or failed. At 0, the disk has the same as memory. */
  unstoredChanges: number
  /** The ids of the client's QoS 2 publishes that await its PUBREL, and whether each is stored. */
  readonly receipts: Map<number, boolean>
  readonly packetIds: PacketIds
  readonly retainedBacklog: RetainedBacklog
}

const blankSession = (id: number, clientId: string, owner: string, visit: Visit): StoredSession => ({
  id,
  clientId,
  owner,
  visit,
  connections: 0,
  leftAt: visit.connectedAt,
  subscriptions: new Map(),
  unstoredChanges: 0,
  receipts: new Map(),
  packetIds: new PacketIds(),
  retainedBacklog: new RetainedBacklog(),
  length: 0,
  bytes: 0,
  lastSeq: 0,
  lastDurableSeq: 0,
  lastSentSeq: 0,
})

export class SessionStore {
  readonly byClientId = new Map<string, StoredSession>()
  readonly sessionCounts = new Holdings()
  readonly queues: Queues
  readonly drops: Drops
  /** Called whenever a session ends: by a kick, a clean start, its expiry or the removal of its user. */
  onDiscard: (clientId: string) => void = () => {}
  /** Holds the subscriptions at QoS 1 and 2, since only those queue. */
  readonly #subscribers = new FilterTree<StoredSession>()
  /** Sessions that have ended, whose messages are yet to be deleted. */
  readonly #ended: Set<number>
  readonly #tables: Tables
  readonly #journal: Journal
  readonly #now: () => number
  #lastId: number

  constructor(tables: Tables, journal: Journal, settings: MqttSettings, now: () => number) {
    this.#tables = tables
    this.#journal = journal
    this.#now = now
    this.#lastId = tables.lastIds()[0]?.session ?? 0
    this.drops = new Drops(now)
    this.queues = new Queues(tables, journal, settings, this.drops)
    const counts = this.queues.load()
    for (const { id, clientId, owner, leftAt, username, ...visit } of tables.sessions()) {
      const { length = 0, bytes = 0, lastSeq = 0 } = counts.get(id) ?? {}
      const session: StoredSession = {
        ...blankSession(id, clientId, owner, { ...visit, username: username ?? undefined }),
        leftAt: leftAt ?? now(),
        length,
        bytes,
        lastSeq,
        lastDurableSeq: lastSeq,
        lastSentSeq: lastSeq,
      }
      for (const { filter, qos } of tables.subscriptions(id)) this.#setSubscription(session, filter, qos)
      for (const { packetId } of tables.receipts(id)) session.receipts.set(packetId, true)
      this.byClientId.set(clientId, session)
      this.sessionCounts.add(owner, 1)
      this.queues.restore(session)
      counts.delete(id)
    }
    this.#ended = new Set(counts.keys())
  }

  /** Begins or resumes a session. Call `leave` when the connection ends, even if `stored` fails. */
  enter(clientId: string, owner: string, visit: Visit) {
    const session = this.byClientId.get(clientId) ?? blankSession(++this.#lastId, clientId, owner, visit)
    if (!this.byClientId.has(clientId)) this.sessionCounts.add(owner, 1)
    this.byClientId.set(clientId, session)
    session.visit = visit
    session.connections++
    const { username = null, address, port, keepalive, version, connectedAt } = visit
    const row = [session.id, clientId, owner, username, address, port, keepalive, version, connectedAt]
    const leave = () => {
      const leftAt = (session.leftAt = this.#now())
      if (--session.connections > 0) return
      // If this is lost, the session counts as absent from the next start.
      this.#journal.write(1, () => this.#tables.markLeft(leftAt, session.id)).catch(() => {})
    }
    return { stored: this.#journal.write(1, () => this.#tables.putSession(...row)), leave }
  }

  /** An undefined QoS removes the subscription. */
  async subscribe(clientId: string, filter: string, qos: QoS | undefined): Promise<void> {
    const session = this.byClientId.get(clientId)
    if (session === undefined || (qos === undefined && !session.subscriptions.has(filter))) return
    const before = session.subscriptions.get(filter)
    // Many devices subscribe again each time they connect.
    if (before === qos && session.unstoredChanges === 0) return
    this.#setSubscription(session, filter, qos)
    session.unstoredChanges++
    try {
      await this.#journal.write(1, () =>
        qos === undefined
          ? this.#tables.deleteSubscription(session.id, filter)
          : this.#tables.putSubscription(session.id, filter, qos),
      )
      session.unstoredChanges--
    } catch (cause) {
      if (this.byClientId.get(clientId) === session) this.#setSubscription(session, filter, before)
      throw cause
    }
  }

  /** The sessions that queue this topic. */
  subscribersOf(topic: string): ReadonlyMap<StoredSession, QoS> {
    return this.#subscribers.match(topic)
  }

  hasSubscriber(topic: string): boolean {
    return this.#subscribers.hasMatch(topic)
  }

  /** Resolves once the disk has caught up enough for another message. */
  caughtUp(): Promise<void> {
    return this.#journal.caughtUp()
  }

  /** Gives the change that stores a receipt, to be committed with its message. */
  storeReceipt(session: StoredSession, packetId: number): () => void {
    session.receipts.set(packetId, true)
    return () => {
      // One left behind by a release, or by the session's end, would swallow a later message.
      const isCurrent = this.byClientId.get(session.clientId) === session && session.receipts.has(packetId)
      if (isCurrent) this.#tables.putReceipt(session.id, packetId)
    }
  }

  /** Commits a change of one row by itself. */
  commit(change: () => void): Promise<void> {
    return this.#journal.write(1, change)
  }

  async deleteReceipt(session: StoredSession, packetId: number): Promise<void> {
    await this.#journal.write(1, () => this.#tables.deleteReceipt(session.id, packetId))
  }

  async discard(clientId: string): Promise<void> {
    this.onDiscard(clientId)
    const session = this.byClientId.get(clientId)
    if (session === undefined) return
    this.byClientId.delete(clientId)
    this.sessionCounts.add(session.owner, -1)
    this.queues.end(session)
    for (const filter of session.subscriptions.keys()) this.#subscribers.remove(filter, session)
    await this.#journal.write(1 + session.subscriptions.size + session.receipts.size, () => {
      this.#tables.deleteSession(session.id)
      this.#tables.deleteSubscriptions(session.id)
      this.#tables.deleteReceipts(session.id)
    })
    // A short queue makes room at once. A long one is left to `purge`.
    this.#ended.add(session.id)
    if (session.length > 0) await this.queues.purgeSome(session.id)
  }

  /** Deletes the messages of the sessions that have ended. */
  readonly purge = Effect.gen({ self: this }, function* () {
    for (const id of this.#ended) {
      while (yield* Effect.tryPromise(() => this.queues.purgeSome(id)));
      this.#ended.delete(id)
    }
  })

  #setSubscription(session: StoredSession, filter: string, qos: QoS | undefined) {
    if (qos === undefined) session.subscriptions.delete(filter)
    else session.subscriptions.set(filter, qos)
    if (qos) this.#subscribers.add(filter, session, qos)
    else this.#subscribers.remove(filter, session)
  }
}

export const openSessionStore = Effect.gen(function* () {
  const settings = yield* mqttSettings.read
  const clock = yield* Clock.Clock
  const { sqlite } = yield* SessionDatabase
  if (sqlite === undefined) return yield* Effect.die("the embedded broker runs only on SQLite")
  const run = yield* FiberSet.makeRuntimePromise()
  const journal = new Journal((change) => run(sqlite.write(change)))
  yield* Effect.addFinalizer(() => Effect.promise(() => journal.settled()))
  const now = () => clock.currentTimeMillisUnsafe()
  const tables = yield* sqlite.read(() => openTables(sqlite.database))
  const store = yield* sqlite.read(() => new SessionStore(tables, journal, settings, now))
  // Those that were connected at a crash begin to expire now. A full disk must not stop the start.
  if (store.byClientId.size > 0) yield* Effect.ignore(sqlite.write(() => tables.markAllLeft(now())))
  yield* Jobs.repeat("delete the queues of ended MQTT sessions", "1 second", store.purge)
  return store
})
