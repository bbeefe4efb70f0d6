// One socket, shared by any number of requests. Once it has failed it stays failed, so a session
// waits for a dead server only once.
import { connect, isIP, type Socket } from "node:net"
import { connect as connectTls, type SecureContext } from "node:tls"
import * as Effect from "effect/Effect"
import { closedEarly, type Failure, socketFailure, timedOut, unreadable } from "./failures.ts"
import { encodeRequest, type Fields, type Frame, FrameReader } from "./frame.ts"
import type { Request } from "./requests.ts"

export interface Transport {
  readonly tls: SecureContext | undefined
  readonly timeoutSeconds: number
}

export function splitAddress(address: string): { host: string; port: number } {
  const colon = address.lastIndexOf(":")
  return { host: address.slice(0, colon).replace(/^\[|\]$/g, ""), port: Number(address.slice(colon + 1)) }
}

export class Connection {
  readonly #socket: Socket
  readonly #timeoutSeconds: number
  readonly #waiting = new Map<number, (reply: Effect.Effect<Frame, Failure>) => void>()
  /** Held until the server's certificate is checked, since requests carry the access key. */
  #unsent: Array<Buffer> | undefined = []
  #lastOpaque = 0
  #hasAnswered = false
  #failure: Failure | undefined

  /** Throws on a port that is out of range. */
  constructor(address: string, { tls, timeoutSeconds }: Transport) {
    const { host, port } = splitAddress(address)
    const socket = tls
      ? connectTls({ host, port, secureContext: tls, ...(isIP(host) === 0 && { servername: host }) })
      : connect({ host, port })
    const frames = new FrameReader()
    this.#socket = socket
    this.#timeoutSeconds = timeoutSeconds
    socket
      .setNoDelay(true)
      .once(tls ? "secureConnect" : "connect", () => {
        socket.write(Buffer.concat(this.#unsent ?? []))
        this.#unsent = undefined
      })
      .on("data", (chunk: Buffer) => {
        try {
          for (const frame of frames.push(chunk)) this.#receive(frame)
        } catch (cause) {
          this.#fail(unreadable(cause))
        }
      })
      .on("error", (cause) => this.#fail(socketFailure(cause, this.#hasAnswered)))
      .on("close", () => this.#fail(closedEarly(this.#hasAnswered)))
  }

  #receive(frame: Frame): void {
    if (!frame.isReply) return
    this.#hasAnswered = true
    const resume = this.#waiting.get(frame.opaque)
    this.#waiting.delete(frame.opaque)
    resume?.(Effect.succeed(frame))
  }

  #fail(failure: Failure): void {
    if (this.#failure !== undefined) return
    this.#failure = failure
    this.#socket.destroy()
    for (const resume of this.#waiting.values()) resume(Effect.fail(failure))
    this.#waiting.clear()
  }

  send(code: Request<unknown>["code"], fields: Fields): Effect.Effect<Frame, Failure> {
    const reply = Effect.callback<Frame, Failure>((resume) => {
      if (this.#failure !== undefined) return resume(Effect.fail(this.#failure))
      const opaque = ++this.#lastOpaque
      const frame = encodeRequest(code, opaque, fields)
      this.#waiting.set(opaque, resume)
      if (this.#unsent) this.#unsent.push(frame)
      else this.#socket.write(frame)
      return Effect.sync(() => this.#waiting.delete(opaque))
    })
    return Effect.timeoutOrElse(reply, {
      duration: this.#timeoutSeconds * 1000,
      orElse: () => {
        const failure = timedOut(this.#timeoutSeconds)
        // A server that has answered before may only be slow with this request.
        if (!this.#hasAnswered) this.#fail(failure)
        return Effect.fail(failure)
      },
    })
  }

  readonly close = Effect.callback<void>((resume) => {
    if (this.#socket.closed) return resume(Effect.void)
    this.#socket.once("close", () => resume(Effect.void)).destroy()
  })
}
