// Sends a persistent session's queue to its client, as fast as the client reads and acknowledges.
import { setImmediate as nextTurn } from "node:timers/promises"
import { Turn } from "../../Turn.ts"
import type { Outgoing, Outlet } from "../Outlet.ts"
import type { Queue, Queues } from "./Queues.ts"
import type { QueueRow } from "./tables.ts"

const maxInFlight = 200
/** Queued messages take the packet ids up to this one. Those that aren't stored take the rest. */
export const maxQueuedPacketId = 32_768

/** It follows from the place in the queue, so a message has the same one after a restart with no write. */
const packetIdOf = (seq: number) => ((seq - 1) % maxQueuedPacketId) + 1

const turn = new Turn()

interface Reader {
  readonly outlet: Outlet
  readonly mayReceive: (message: Outgoing) => boolean
  /** Ends the connection. The next one goes on from what is stored. */
  readonly fail: () => void
}

export class Feed {
  readonly #inFlight = new Map<number, { readonly seq: number; readonly bytes: number }>()
  readonly #queues: Queues
  readonly #queue: Queue
  readonly #reader: Reader
  #lastSeq = 0
  #isSending = false

  constructor(queues: Queues, queue: Queue, reader: Reader) {
    this.#queues = queues
    this.#queue = queue
    this.#reader = reader
  }

  readonly wake = (): void => {
    if (!this.#isSending) this.#send().catch(this.#reader.fail)
  }

  /** For PUBREC. It is stored before PUBREL, after which the client would take the message for a new one. */
  async received(packetId: number): Promise<void> {
    const sent = this.#inFlight.get(packetId)
    if (sent !== undefined) await this.#queues.markReleased(this.#queue, sent.seq)
  }

  /** For PUBACK and PUBCOMP. */
  completed(packetId: number): void {
    const sent = this.#inFlight.get(packetId)
    if (sent === undefined) return
    this.#inFlight.delete(packetId)
    this.#queues.remove(this.#queue, sent.seq, sent.bytes).catch(this.#reader.fail)
    this.wake()
  }

  async #send() {
    const { outlet } = this.#reader
    this.#isSending = true
    try {
      while (outlet.isOpen && this.#inFlight.size < maxInFlight) {
        if (outlet.isBehind) await outlet.progress()
        else if (turn.isOver()) await nextTurn()
        else {
          const row = this.#queues.next(this.#queue, this.#lastSeq)
          if (row === undefined || this.#inFlight.has(packetIdOf(row.seq))) return
          this.#sendRow(row)
        }
      }
    } finally {
      this.#isSending = false
    }
  }

  #sendRow({ seq, qos, released, retain, topic, payload: bytes }: QueueRow) {
    const { outlet, mayReceive } = this.#reader
    const packetId = packetIdOf(seq)
    const payload = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
    const dup = seq <= this.#queue.lastSentSeq
    const message = { topic, payload, qos, retain: retain === 1, packetId, dup }
    this.#lastSeq = seq
    this.#queue.lastSentSeq = Math.max(this.#queue.lastSentSeq, seq)
    this.#inFlight.set(packetId, { seq, bytes: payload.length })
    if (released) outlet.release(packetId)
    else if (mayReceive(message)) outlet.publish(message)
    else this.completed(packetId)
  }
}
