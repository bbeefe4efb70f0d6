// The messages that wait for persistent sessions. Memory holds only their counts.
import * as Arr from "effect/Array"
import type { Message, QoS } from "../../MqttBroker.ts"
import type { MqttSettings } from "../../settings.ts"
import type { Drops } from "../Drops.ts"
import { Holdings, reservedShare } from "./Holdings.ts"
import { bytesPerRow, type Journal, maxRowsPerCommit } from "./Journal.ts"
import type { QueueRow, Tables } from "./tables.ts"

/** What a place in a queue counts toward the total, beside its message. */
const entryBytes = 64
/**
 * The parts of the total at which the reserve begins and ends. Absent sessions stop earlier, so that they can't starve
 * connected ones.
 */
const reserveLevels = {
  connected: { from: 1 - reservedShare, to: 1 },
  absent: { from: 1 - 2 * reservedShare, to: 1 - reservedShare / 2 },
}

export interface Queue {
  /** The session's row. */
  readonly id: number
  readonly clientId: string
  readonly owner: string
  /** Like `bytes`, counted from when a write is asked for, so that a burst can't pass the limits. */
  length: number
  bytes: number
  lastSeq: number
  lastDurableSeq: number
  /** Up to here, messages may have been sent before. */
  lastSentSeq: number
  /** Set while a client reads the queue. */
  onMessage?: (() => void) | undefined
}

interface Place {
  readonly queue: Queue
  readonly seq: number
  readonly qos: number
}

const sizeOf = ({ topic, payload }: Message) => Buffer.byteLength(topic) + payload.length

export class Queues {
  #totalBytes = 0
  #lastMessageId: number
  /** A message counts once for each queue that it is in. */
  readonly #heldBytes = new Holdings()
  readonly #ended = new WeakSet<Queue>()
  readonly #tables: Tables
  readonly #journal: Journal
  readonly #limits: MqttSettings
  readonly #drops: Drops

  constructor(tables: Tables, journal: Journal, limits: MqttSettings, drops: Drops) {
    this.#tables = tables
    this.#journal = journal
    this.#limits = limits
    this.#drops = drops
    this.#lastMessageId = tables.lastIds()[0]?.message ?? 0
  }

  /** Reads the counts of the stored queues, by session. */
  load() {
    const counts = this.#tables.queues()
    const messageBytes = this.#tables.messageBytes()[0]?.bytes ?? 0
    this.#totalBytes = counts.reduce((sum, { length }) => sum + length * entryBytes, messageBytes)
    return new Map(counts.map((count) => [count.session, count]))
  }

  /** Counts a stored queue toward its login's share. */
  restore(queue: Queue): void {
    this.#hold(queue, queue.length, queue.bytes)
  }

  /** Takes an ended session's queue off its login's share. */
  end(queue: Queue): void {
    this.#hold(queue, -queue.length, -queue.bytes)
    this.#ended.add(queue)
  }

  /**
   * Resolves once the message is on disk for each queue that has room. A full queue keeps what it has, and
   * loses this one. `alongside` is committed with the last of the writes.
   */
  async push(message: Message, recipients: ReadonlyMap<Queue, QoS>, alongside?: () => void): Promise<void> {
    const bytes = sizeOf(message)
    const groups = Arr.chunksOf(this.#reserve(recipients, bytes, message.qos), maxRowsPerCommit)
    const id = ++this.#lastMessageId
    const writes = groups.map(async (places, index) => {
      const messageBytes = index === 0 ? bytes : 0
      try {
        await this.#journal.write(places.length + messageBytes / bytesPerRow, () => {
          if (index === 0)
            this.#tables.putMessage(id, bytes, message.topic, message.payload, Number(message.retain))
          for (const { queue, seq, qos } of places) this.#tables.push(queue.id, seq, id, qos, bytes)
          if (index === groups.length - 1) alongside?.()
        })
      } catch (cause) {
        this.#totalBytes -= messageBytes + places.length * entryBytes
        for (const { queue } of places) this.#shorten(queue, bytes)
        throw cause
      }
      for (const { queue, seq } of places) {
        queue.lastDurableSeq = seq
        queue.onMessage?.()
      }
    })
    await Promise.all(writes)
  }

  hasRoom(queue: Queue, message: Message): boolean {
    const bytes = sizeOf(message)
    return !this.#ended.has(queue) && this.#fits(queue, bytes, entryBytes + bytes)
  }

  isHalfFull({ length, bytes }: Queue): boolean {
    return length >= this.#limits.max_queue_messages / 2 || bytes >= this.#limits.max_queue_bytes / 2
  }

  next(queue: Queue, afterSeq: number): QueueRow | undefined {
    if (afterSeq >= queue.lastDurableSeq) return undefined
    return this.#tables.next(queue.id, afterSeq, queue.lastDurableSeq)[0]
  }

  async markReleased(queue: Queue, seq: number): Promise<void> {
    await this.#journal.write(1, () => this.#tables.markReleased(queue.id, seq))
  }

  async remove(queue: Queue, seq: number, bytes: number): Promise<void> {
    const removed = await this.#journal.write(1 + bytes / bytesPerRow, () => this.#delete(queue.id, seq))
    if (removed === undefined) return
    this.#totalBytes -= removed.freedBytes
    this.#shorten(queue, removed.bytes)
  }

  /** Deletes the queue of a session that has ended, a little at a time. Says whether more is left. */
  async purgeSome(session: number): Promise<boolean> {
    const freedBytes = await this.#journal.write(maxRowsPerCommit, () => {
      let freed = 0
      for (const { seq } of this.#tables.oldest(session, maxRowsPerCommit)) {
        freed += this.#delete(session, seq)?.freedBytes ?? 0
        if (freed > maxRowsPerCommit * bytesPerRow) break
      }
      return freed
    })
    this.#totalBytes -= freedBytes
    return freedBytes > 0
  }

  /** `added` is what the message would add to the total. */
  #fits(queue: Queue, bytes: number, added: number) {
    const { max_queue_messages, max_queue_bytes } = this.#limits
    const isFull = queue.length >= max_queue_messages || queue.bytes + bytes > max_queue_bytes
    return !isFull && this.#heldBytes.mayTake(queue.owner, added, this.#roomFor(queue))
  }

  #reserve(recipients: ReadonlyMap<Queue, QoS>, bytes: number, qos: QoS) {
    const places: Array<Place> = []
    for (const [queue, maxQoS] of recipients) {
      const added = entryBytes + (places.length === 0 ? bytes : 0)
      if (!this.#fits(queue, bytes, added)) {
        this.#drops.add("queue_full", queue.clientId)
        continue
      }
      this.#totalBytes += added
      queue.length++
      queue.bytes += bytes
      this.#hold(queue, 1, bytes)
      places.push({ queue, seq: ++queue.lastSeq, qos: Math.min(qos, maxQoS) })
    }
    return places
  }

  #roomFor(queue: Queue) {
    const { from, to } = queue.onMessage ? reserveLevels.connected : reserveLevels.absent
    const max = this.#limits.max_total_queue_bytes
    return { free: max * to - this.#totalBytes, reserved: max * to - max * from }
  }

  #shorten(queue: Queue, bytes: number) {
    queue.length--
    queue.bytes -= bytes
    this.#hold(queue, -1, -bytes)
  }

  #hold(queue: Queue, entries: number, bytes: number) {
    if (!this.#ended.has(queue)) this.#heldBytes.add(queue.owner, entries * entryBytes + bytes)
  }

  #delete(session: number, seq: number) {
    const [entry] = this.#tables.remove(session, seq)
    if (entry === undefined) return undefined
    const wasLast = this.#tables.deleteUnheldMessage(entry.message).length > 0
    return { bytes: entry.bytes, freedBytes: entryBytes + (wasLast ? entry.bytes : 0) }
  }
}
