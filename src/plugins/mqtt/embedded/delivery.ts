// How messages reach clients: from the queue for a persistent session, and otherwise at once.
import type { Socket } from "node:net"
import type { Aedes, Client } from "aedes"
import type { Message, QoS } from "../MqttBroker.ts"
import { matches } from "../topics.ts"
import {
  grantsOf,
  isFirstCopy,
  limitDrainWaits,
  replaceDelivery,
  type RoutedMessage,
} from "./aedesAdapter.ts"
import type { Intake } from "./intake.ts"
import { Link } from "./Link.ts"
import type { Refused } from "./logRefusals.ts"
import { Outlet, UnsentTotal } from "./Outlet.ts"
import type { SendRetained } from "./sendRetained.ts"
import { Feed } from "./stored/Feed.ts"
import type { SessionStore } from "./stored/SessionStore.ts"

interface Parts {
  readonly store: SessionStore
  readonly sendRetained: SendRetained
  readonly intake: Intake
  readonly links: WeakMap<Client, Link>
  readonly timeoutMs: number
  readonly refused: Refused
}

/** A client with more than this of the answers to its own packets unread isn't read from. */
const maxUnsentAnswerBytes = 64 * 1024

/** aedes tells only whether the subscription that matched has QoS 0. */
const qosFor = (client: Client, { topic, qos }: Message, isAtMostOnce: boolean): QoS => {
  if (qos === 0 || (qos === 1 && !isAtMostOnce)) return qos
  const grants = Object.entries(grantsOf(client))
  const granted = grants.map(([filter, grant]) => (grant.qos > 0 && matches(filter, topic) ? grant.qos : 0))
  return Math.min(qos, Math.max(0, ...granted)) as QoS
}

/** Gives the function that hands a new connection to the broker. */
export const deliverMessages = (
  broker: Aedes,
  { store, sendRetained, intake, links, timeoutMs, refused }: Parts,
) => {
  const unsent = new UnsentTotal()
  const mayReceive = (client: Client) => (message: Message) =>
    Boolean(broker.authorizeForward(client, message as RoutedMessage))

  const receiverOf = (client: Client) => ({
    mayReceive: mayReceive(client),
    fail: () => void client.conn.destroy(),
  })

  const deliverLive = (client: Client, link: Link, message: RoutedMessage, isAtMostOnce: boolean) => {
    if (link.session !== undefined && intake.recipientsOf(message)?.has(link.session)) return
    if (!isFirstCopy(client, message) || !broker.authorizeForward(client, message)) return
    const qos = qosFor(client, message, isAtMostOnce)
    const hasRoom = !link.outlet.isFull && (qos === 0 || !link.packetIds.isExhausted)
    if (hasRoom) return link.send(message, qos)
    store.drops.add("slow_subscriber", client.id)
    // Only the end of its connection tells a client that it has missed a message.
    if (qos > 0) client.conn.destroy()
  }

  broker.on("client", (client) => {
    const link = links.get(client)
    const session = client.clean ? undefined : store.byClientId.get(client.id)
    if (link === undefined || session === undefined) return
    const { receipts, packetIds, retainedBacklog } = session
    Object.assign(link, { session, receipts, packetIds, retainedBacklog })
  })
  broker.on("clientReady", (client) => {
    const link = links.get(client)
    if (link?.session === undefined || client.conn.destroyed) return
    const { session, outlet } = link
    for (const packetId of session.packetIds.resume()) outlet.release(packetId)
    const receiver = receiverOf(client)
    const feed = (link.feed = new Feed(store.queues, session, { outlet, ...receiver }))
    session.onMessage = feed.wake
    client.conn.once("close", () => {
      if (session.onMessage === feed.wake) session.onMessage = undefined
    })
    feed.wake()
    sendRetained(link, receiver)
  })
  broker.on("subscribe", (subscriptions, client) => {
    const link = links.get(client)
    if (link === undefined) return
    // A refused filter has the QoS 128.
    for (const { topic, qos } of subscriptions) if (qos <= 2) link.retainedBacklog.filters.set(topic, qos)
    sendRetained(link, receiverOf(client))
  })
  broker.on("unsubscribe", (filters, client) => {
    for (const filter of filters) links.get(client)?.retainedBacklog.filters.delete(filter)
  })

  return (socket: Socket): Client => {
    const client = broker.handle(socket)
    const outlet = new Outlet(socket, unsent, timeoutMs, () => {
      refused(socket.remoteAddress, "it has stopped reading (mqtt.timeout_seconds)")
      store.drops.add("slow_subscriber", client.id, link.unsentMessages)
      socket.destroy()
    })
    const link: Link = new Link(client, outlet)
    limitDrainWaits(client, () => {
      outlet.watch()
      return outlet.unsentAnswerBytes > maxUnsentAnswerBytes
    })
    links.set(client, link)
    replaceDelivery(client, (message, isAtMostOnce) => deliverLive(client, link, message, isAtMostOnce))
    return client
  }
}
