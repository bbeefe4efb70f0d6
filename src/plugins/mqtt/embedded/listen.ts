import { once } from "node:events"
import { type AddressInfo, createServer, isIPv6, type Socket } from "node:net"
import type { Aedes, Client } from "aedes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { listenError, type StartupError } from "../../../lib/StartupError.ts"
import type { MqttSettings } from "../settings.ts"
import { packetLimit } from "./packetLimit.ts"

export class MqttListener extends Context.Service<
  MqttListener,
  {
    /** `host:port`, the same after a restart. */
    readonly bind: string
    readonly running: () => boolean
    readonly connections: () => number
    /** Over all connections since the start. */
    readonly bytes: () => { readonly received: number; readonly sent: number }
    readonly start: Effect.Effect<void, StartupError>
    /** Also closes every connection. */
    readonly stop: Effect.Effect<void>
  }
>()("mqdesk/mqtt/MqttListener") {}

/** Opens the broker's port until the Scope closes. */
export const listen = Effect.fnUntraced(function* (broker: Aedes, settings: MqttSettings) {
  const { host, max_packet_bytes } = settings
  let { port } = settings
  // The broker itself knows only the clients that have logged in.
  const clients = new Map<Socket, Client>()
  let received = 0
  let sentOnClosed = 0
  const server = createServer({ noDelay: true }, (socket) => {
    const client = broker.handle(socket)
    const withinLimit = packetLimit(max_packet_bytes)
    clients.set(socket, client)
    socket.once("close", () => {
      clients.delete(socket)
      sentOnClosed += socket.bytesWritten
    })
    // aedes pulls with `read()`, which shows each chunk here before returning it. A closed client parses no more.
    socket.on("data", (chunk: Buffer) => {
      received += chunk.length
      if (!withinLimit(chunk)) client.close()
    })
  })
  const bind = () => `${isIPv6(host) ? `[${host}]` : host}:${port}`

  const lock = yield* Semaphore.make(1)
  const exclusively = <E>(change: Effect.Effect<void, E>) =>
    lock.withPermits(1)(Effect.uninterruptible(change))
  const start = exclusively(
    Effect.tryPromise({
      try: async () => {
        if (server.listening) return
        await once(server.listen(port, host), "listening")
        port = (server.address() as AddressInfo).port
      },
      catch: (cause) =>
        listenError(cause, bind(), "Move the embedded broker with --mqtt-port, or use another with --mqtt."),
    }),
  )
  const stop = exclusively(
    Effect.callback<void>((resume) => {
      server.close(() => resume(Effect.void))
      for (const client of clients.values()) client.close()
    }),
  )

  yield* Effect.acquireRelease(start, () => stop)
  // Such as running out of file descriptors in `accept`, which would otherwise end the process.
  server.on("error", (error) => broker.emit("error", error))
  return MqttListener.of({
    bind: bind(),
    running: () => server.listening,
    connections: () => clients.size,
    bytes: () => ({
      received,
      sent: clients.keys().reduce((sum, socket) => sum + socket.bytesWritten, sentOnClosed),
    }),
    start,
    stop,
  })
})
