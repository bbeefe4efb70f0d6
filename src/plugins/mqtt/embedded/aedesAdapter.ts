// Every use of what aedes leaves out of its public API, and every patch to it. Check this file when aedes is upgraded.
import type { Socket } from "node:net"
import { Readable } from "node:stream"
import type { Aedes, AedesPublishPacket, Client, Subscription } from "aedes"
import type { Message } from "../MqttBroker.ts"

interface Session {
  readonly id: string
}

interface QueuedPacket {
  readonly messageId?: number | undefined
}

interface RoutedPacket {
  readonly topic: string
  readonly payload: Buffer | string
  /** Absent if the message came from a tool or from the broker itself. */
  readonly clientId?: string
}

interface Persistence {
  storeRetained: () => Promise<void>
  createRetainedStreamCombi: (filters: ReadonlyArray<string>) => Readable
  outgoingEnqueueCombi: (to: ReadonlyArray<{ readonly clientId: string }>, packet: object) => Promise<void>
  outgoingClearMessageId: (session: Session, packet: QueuedPacket) => Promise<unknown>
  addSubscriptions: (client: Client, subscriptions: ReadonlyArray<Subscription>) => Promise<void>
  cleanSubscriptions: (session: Session) => Promise<void>
  readonly outgoingUpdate: (session: Session, packet: QueuedPacket) => Promise<void>
  readonly outgoingStream: (session: Session) => AsyncIterable<QueuedPacket>
  readonly cleanIncoming: (session: Session) => Promise<void>
  readonly subscriptionsByTopic: (topic: string) => Promise<ReadonlyArray<unknown>>
}

interface BrokerInternals {
  readonly persistence: Persistence
  readonly clients: Readonly<Record<string, Client>>
  readonly mq: {
    emit: (packet: RoutedPacket, done: () => void) => void
    readonly _matcher: { readonly match: (topic: string) => ReadonlyArray<unknown> }
  }
}

interface ClientInternals {
  readonly subscriptions: Readonly<Record<string, { readonly qos: number }>>
  readonly duplicates: Record<string, number>
}

const internalsOf = (broker: Aedes) => broker as Aedes & BrokerInternals

/** The listener gives aedes nothing but TCP sockets. */
export const socketOf = (client: Client) => client.conn as Socket

/** The client's granted subscriptions, by filter. */
export const grantsOf = (client: Client) => (client as Client & ClientInternals).subscriptions

export const isConnected = (broker: Aedes, clientId: string): boolean =>
  internalsOf(broker).clients[clientId]?.closed === false

const lastForwarded = new WeakMap<Client, number>()

/**
 * False for the extra copies that overlapping subscriptions make. It turns off aedes's own test, which drops any
 * message numbered below the last, and so loses a QoS 1 message that a QoS 0 one overtakes while it is stored.
 * The copies of one message come together, so only a repeat of the last number is a copy.
 */
export const isFirstCopy = (client: Client, { brokerId, brokerCounter }: AedesPublishPacket): boolean => {
  if (!brokerId) return true
  const { duplicates } = client as Client & ClientInternals
  duplicates[brokerId] = 0
  if (lastForwarded.get(client) === brokerCounter) return false
  lastForwarded.set(client, brokerCounter)
  return true
}

/** Calls `listener` before each message is delivered. The "publish" event comes after, when a subscriber may have left. */
export const beforeRouting = (broker: Aedes, listener: (packet: RoutedPacket) => void): void => {
  const { mq } = internalsOf(broker)
  const emit = mq.emit.bind(mq)
  mq.emit = (packet, done) => {
    listener(packet)
    emit(packet, done)
  }
}

/** Whether a connected client or a collect subscribes to the topic. */
export const hasLiveSubscriber = (broker: Aedes, topic: string): boolean =>
  internalsOf(broker).mq["_matcher"].match(topic).length > 0

/** Calls `listener` whenever a stored session ends: by a kick, a clean start or the removal of its user. */
export const beforeSessionDiscarded = (broker: Aedes, listener: (clientId: string) => void): void => {
  const { persistence } = internalsOf(broker)
  const cleanSubscriptions = persistence.cleanSubscriptions.bind(persistence)
  persistence.cleanSubscriptions = (session) => {
    listener(session.id)
    return cleanSubscriptions(session)
  }
}

/** aedes stores every filter of a SUBSCRIBE if it grants one, and would queue messages for those that it refused. */
export const storeSubscriptionsIf = (
  broker: Aedes,
  isGranted: (client: Client, subscription: Subscription) => boolean,
): void => {
  const { persistence } = internalsOf(broker)
  const add = persistence.addSubscriptions.bind(persistence)
  // aedes passes the same list once for each filter in it.
  const stored = new WeakMap<object, Promise<void>>()
  persistence.addSubscriptions = (client, requested) => {
    const storing =
      stored.get(requested) ??
      add(
        client,
        requested.filter((one) => isGranted(client, one)),
      )
    stored.set(requested, storing)
    return storing
  }
}

/** Makes aedes read retained messages from `matching`, and store none itself. */
export const replaceRetainedStore = (
  broker: Aedes,
  matching: (filter: string) => Iterable<Message>,
): void => {
  const { persistence } = internalsOf(broker)
  persistence.createRetainedStreamCombi = (filters) => Readable.from(filters.values().flatMap(matching))
  // aedes calls this only after its PUBACK, so publishers store the message before aedes sees it.
  persistence.storeRetained = () => Promise.resolve()
}

/** The persistent sessions that aedes stores, connected or not. */
export interface SessionStore {
  /** How many messages each session has yet to acknowledge, if any. */
  readonly queueLengths: ReadonlyMap<string, number>
  /** Whether the packet was queued for at least one session. */
  readonly wasQueued: (packet: object) => boolean
  readonly hasSubscriber: (topic: string) => Promise<boolean>
  /** Drops a session's subscriptions and queued messages. */
  readonly discard: (clientId: string) => Promise<void>
}

const trackQueues = (persistence: Persistence) => {
  const queueLengths = new Map<string, number>()
  const queued = new WeakSet<object>()

  const changeLength = (clientId: string, by: number) => {
    const length = (queueLengths.get(clientId) ?? 0) + by
    if (length > 0) queueLengths.set(clientId, length)
    else queueLengths.delete(clientId)
  }

  const enqueue = persistence.outgoingEnqueueCombi.bind(persistence)
  persistence.outgoingEnqueueCombi = (to, packet) => {
    if (to.length > 0) queued.add(packet)
    for (const { clientId } of to) changeLength(clientId, 1)
    return enqueue(to, packet)
  }

  const dequeue = persistence.outgoingClearMessageId.bind(persistence)
  persistence.outgoingClearMessageId = async (session, packet) => {
    const removed = await dequeue(session, packet)
    if (removed !== undefined) changeLength(session.id, -1)
    return removed
  }

  return { queueLengths, wasQueued: (packet: object) => queued.has(packet) }
}

/** No packet on the wire has this id. */
const withheldMessageId = -1

/** Patches aedes's session store. Call it once, before any client connects. */
export const openSessionStore = (broker: Aedes): SessionStore => {
  const { persistence } = internalsOf(broker)
  const queues = trackQueues(persistence)

  // A message that isn't forwarded has no id yet, and aedes would dequeue the first such message, whichever it is.
  const dequeue = persistence.outgoingClearMessageId.bind(persistence)
  persistence.outgoingClearMessageId = (session, packet) => {
    if (packet.messageId !== undefined) return dequeue(session, packet)
    const marked = { ...packet, messageId: withheldMessageId }
    // The update fails for a message that was never queued, such as a retained one.
    return Promise.allSettled([persistence.outgoingUpdate(session, marked), dequeue(session, marked)])
  }

  return {
    ...queues,
    hasSubscriber: async (topic) => (await persistence.subscriptionsByTopic(topic)).length > 0,
    discard: async (id) => {
      await persistence.cleanSubscriptions({ id })
      await persistence.cleanIncoming({ id })
      for await (const packet of persistence.outgoingStream({ id })) await dequeue({ id }, packet)
    },
  }
}
