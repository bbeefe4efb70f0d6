// One connection: what the broker sends on it, and how much of what it sent is still being handled.
import type { Client } from "aedes"
import type { Message, QoS } from "../MqttBroker.ts"
import { gateReads } from "./gateReads.ts"
import type { Outlet } from "./Outlet.ts"
import { PacketIds } from "./PacketIds.ts"
import { RetainedBacklog } from "./RetainedBacklog.ts"
import type { Feed } from "./stored/Feed.ts"
import type { StoredSession } from "./stored/SessionStore.ts"

/** A client isn't read from while this much of its publishes waits for the disk or for its turn. */
const maxPendingBytes = 1024 * 1024
const packetOverheadBytes = 500

export class Link {
  readonly outlet: Outlet
  /** A persistent session has its own, since its client remembers ids between connections. */
  packetIds = new PacketIds()
  /** Both are set for a persistent session. */
  session: StoredSession | undefined
  feed: Feed | undefined
  /** See `StoredSession`, which has its own. */
  receipts = new Map<number, boolean>()
  /** A persistent session has its own, so that its next connection goes on where this one stopped. */
  retainedBacklog = new RetainedBacklog()
  isSendingRetained = false
  /** How many messages that are in no queue would be lost with the connection. */
  unsentMessages = 0
  readonly #countSent = () => void this.unsentMessages--
  readonly #resumeReads: () => void
  #pendingBytes = 0

  constructor(client: Client, outlet: Outlet) {
    this.outlet = outlet
    this.#resumeReads = gateReads(client, () => this.#pendingBytes <= maxPendingBytes)
  }

  /** Counts a publish of the client's whose handling begins (1) or ends (-1). */
  countPending({ topic, payload }: { topic: string; payload: Buffer | string }, by: 1 | -1): void {
    const wasShut = this.#pendingBytes > maxPendingBytes
    this.#pendingBytes += by * (topic.length + payload.length + packetOverheadBytes)
    if (wasShut && this.#pendingBytes <= maxPendingBytes) this.#resumeReads()
  }

  /** Sends a message that is in no queue, and so is never sent again. */
  send({ topic, payload, retain }: Message, qos: QoS): void {
    this.unsentMessages++
    this.outlet.publish(
      { topic, payload, retain, qos, packetId: this.packetIds.take(qos), dup: false },
      this.#countSent,
    )
  }
}
