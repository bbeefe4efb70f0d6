import type { QoS } from "../MqttBroker.ts"
import { maxQueuedPacketId } from "./stored/Feed.ts"

const capacity = 0xffff - maxQueuedPacketId

/**
 * One session's packet ids for messages that are in no queue. They go round, but never past a QoS 2 message that
 * awaits its PUBCOMP: the client would take the new message for a repeat. Clients acknowledge in order, so a
 * count and a mark are enough.
 */
export class PacketIds {
  #last = maxQueuedPacketId
  #incomplete = 0
  /** No incomplete message is older than the one with this id. */
  #oldest = 0

  get isHalfUsed(): boolean {
    return this.#used >= capacity / 2
  }

  get isExhausted(): boolean {
    return this.#used >= capacity
  }

  get #used() {
    return this.#incomplete === 0 ? 0 : ((this.#last - this.#oldest + capacity) % capacity) + 1
  }

  take(qos: QoS): number {
    if (qos > 0) this.#last = this.#last === 0xffff ? maxQueuedPacketId + 1 : this.#last + 1
    if (qos === 2 && this.#incomplete++ === 0) this.#oldest = this.#last
    return this.#last
  }

  /** For a new connection: the ids that the client may still hold. Each then awaits a PUBCOMP, so send it a PUBREL. */
  resume(): Array<number> {
    this.#incomplete = this.#used
    const first = maxQueuedPacketId + 1
    return Array.from({ length: this.#incomplete }, (_, n) => first + ((this.#oldest - first + n) % capacity))
  }

  /** For PUBCOMP. */
  complete(packetId: number): void {
    if (packetId <= maxQueuedPacketId || this.#incomplete === 0) return
    this.#incomplete--
    this.#oldest = packetId
  }
}
