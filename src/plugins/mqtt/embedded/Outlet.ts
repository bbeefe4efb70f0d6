// Writes messages to one client. aedes would make each publisher wait until its slowest subscriber has read.
import type { Socket } from "node:net"
import type { Message } from "../MqttBroker.ts"

const MiB = 1024 * 1024
const maxUnsentBytes = 16 * MiB
const maxTotalUnsentBytes = 256 * MiB
/** A client with more than this unsent is behind. What can wait in the store waits until it has caught up. */
const behindBytes = 64 * 1024
/** What Node keeps for a pending write. */
const writeOverheadBytes = 300
/** A larger payload is shared by its subscribers. A smaller one is copied, or it would pin its network chunk. */
const maxCopiedBytes = 4096

export interface Outgoing extends Message {
  readonly packetId: number
  readonly dup: boolean
}

/** A PUBLISH packet up to its payload, with room for `extraBytes` after that. */
const publishHeader = ({ topic, payload, qos, retain, dup, packetId }: Outgoing, extraBytes: number) => {
  const topicBytes = Buffer.byteLength(topic)
  const fieldBytes = 2 + topicBytes + (qos > 0 ? 2 : 0)
  const fixed = [0x30 | (dup ? 8 : 0) | (qos << 1) | (retain ? 1 : 0)]
  // The remaining length goes seven bits at a time, lowest first.
  for (let rest = fieldBytes + payload.length; rest > 0; rest >>>= 7)
    fixed.push((rest & 0x7f) | (rest > 0x7f ? 0x80 : 0))
  const header = Buffer.allocUnsafe(fixed.length + fieldBytes + extraBytes)
  header.set(fixed)
  const topicAt = header.writeUInt16BE(topicBytes, fixed.length)
  header.write(topic, topicAt)
  if (qos > 0) header.writeUInt16BE(packetId, topicAt + topicBytes)
  return header
}

/** The memory that all clients' unsent packets take. */
export class UnsentTotal {
  bytes = 0
  readonly #writesOf = new Map<Buffer, number>()

  /** Counts a write of `chunk` that begins (1) or ends (-1). */
  change(chunk: Buffer, by: 1 | -1): void {
    this.bytes += by * writeOverheadBytes
    if (chunk.length <= maxCopiedBytes) return void (this.bytes += by * chunk.length)
    const before = this.#writesOf.get(chunk) ?? 0
    if (before + by === 0) this.#writesOf.delete(chunk)
    else this.#writesOf.set(chunk, before + by)
    if (before === 0 || before + by === 0) this.bytes += by * chunk.length
  }
}

interface Handle {
  readonly bytesWritten: number
  readonly writeQueueSize: number
  /** With TLS, the TCP handle below. */
  readonly _parent?: Handle
}

/** How many bytes the system has taken. Node calls back only once it has taken a whole batch of writes. */
const bytesTaken = (socket: Socket) => {
  const handle = (socket as unknown as { _handle: Handle | null })["_handle"]
  const tcp = handle?.["_parent"] ?? handle
  return tcp ? tcp.bytesWritten - tcp.writeQueueSize : 0
}

export class Outlet {
  readonly #socket: Socket
  readonly #total: UnsentTotal
  readonly #timeoutMs: number
  readonly #onStall: () => void
  #unsentBytes = 0
  #unsentChunks = 0
  #lastBytesTaken = 0
  #isCorked = false
  #stallTimer: NodeJS.Timeout | undefined
  #waiting: Array<() => void> = []

  /** `onStall` is called if something is unsent, and the client shows no sign of reading for `timeoutMs`. */
  constructor(socket: Socket, total: UnsentTotal, timeoutMs: number, onStall: () => void) {
    this.#onStall = onStall
    this.#socket = socket
    this.#total = total
    this.#timeoutMs = timeoutMs
  }

  get isOpen(): boolean {
    return this.#socket.writable
  }

  /** Those who are behind may fill only half of the total, which leaves room for those who read. */
  get isFull(): boolean {
    const maxTotal = this.#unsentBytes > behindBytes ? maxTotalUnsentBytes / 2 : maxTotalUnsentBytes
    return this.#unsentBytes >= maxUnsentBytes || this.#total.bytes >= maxTotal
  }

  get isBehind(): boolean {
    return this.#unsentBytes > behindBytes || this.isFull
  }

  /** What the socket holds beside this outlet's packets: aedes's answers to the client's own. */
  get unsentAnswerBytes(): number {
    return this.#socket.writableLength - (this.#unsentBytes - this.#unsentChunks * writeOverheadBytes)
  }

  /** Begins to watch for a stall, if anything is unsent. */
  watch(): void {
    if (this.#stallTimer !== undefined || this.#socket.writableLength === 0) return
    this.#lastBytesTaken = bytesTaken(this.#socket)
    this.#stallTimer = setTimeout(() => this.#checkProgress(), this.#timeoutMs).unref()
  }

  /** An acknowledgement shows that the client reads, long before the system's buffers have room again. */
  acknowledged(): void {
    this.#stallTimer?.refresh()
  }

  /** Resolves when it is worth asking `isBehind` again. */
  progress(): Promise<void> {
    return new Promise((resolve) =>
      // With nothing of its own unsent, it waits for other clients.
      this.#unsentBytes === 0 ? setTimeout(resolve, 100) : this.#waiting.push(resolve),
    )
  }

  /** `onSent` is called once the system has taken the message, or the connection has ended. */
  publish(message: Outgoing, onSent?: () => void): void {
    const { payload } = message
    const isCopied = payload.length <= maxCopiedBytes
    const header = publishHeader(message, isCopied ? payload.length : 0)
    if (isCopied) header.set(payload, header.length - payload.length)
    if (!isCopied) this.#write(header)
    this.#write(isCopied ? header : payload, onSent)
  }

  /** Sends PUBREL. */
  release(packetId: number): void {
    this.#write(Buffer.from([0x62, 2, packetId >> 8, packetId & 0xff]))
  }

  #write(chunk: Buffer, onSent?: () => void) {
    if (!this.isOpen) return
    if (!this.#isCorked) {
      this.#isCorked = true
      this.#socket.cork()
      setImmediate(() => this.#flush())
    }
    this.#unsentBytes += chunk.length + writeOverheadBytes
    this.#unsentChunks++
    this.#total.change(chunk, 1)
    // Node calls back when the socket is destroyed, too.
    this.#socket.write(chunk, () => {
      onSent?.()
      this.#written(chunk)
    })
  }

  #flush() {
    this.#isCorked = false
    this.#socket.uncork()
    this.watch()
  }

  #checkProgress() {
    this.#stallTimer = undefined
    if (!this.isOpen || this.#socket.writableLength === 0) return
    if (bytesTaken(this.#socket) === this.#lastBytesTaken) this.#onStall()
    else this.watch()
  }

  #written(chunk: Buffer) {
    this.#unsentBytes -= chunk.length + writeOverheadBytes
    this.#unsentChunks--
    this.#total.change(chunk, -1)
    if (this.#unsentBytes > 0) return void this.#stallTimer?.refresh()
    clearTimeout(this.#stallTimer)
    this.#stallTimer = undefined
    if (this.unsentAnswerBytes > 0) this.watch()
    for (const resume of this.#waiting.splice(0)) resume()
  }
}
