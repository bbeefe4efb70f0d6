import { once } from "node:events"
import { type AddressInfo, createServer, isIPv6, type Socket } from "node:net"
import { createServer as createTlsServer } from "node:tls"
import type { Aedes, Client } from "aedes"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { reloadOnHangUp } from "../../../lib/certificate.ts"
import { listenError, type StartupError } from "../../../lib/StartupError.ts"
import type { MqttSettings } from "../settings.ts"
import type { Refused } from "./logRefusals.ts"
import { packetLimit } from "./packetLimit.ts"
import { readListenerTls } from "./tls.ts"

export class MqttListener extends Context.Service<
  MqttListener,
  {
    /** `host:port`, the same after a restart. */
    readonly bind: string
    readonly scheme: "mqtt" | "mqtts"
    readonly running: () => boolean
    readonly connections: () => number
    /** Over all connections since the start. */
    readonly bytes: () => { readonly received: number; readonly sent: number }
    readonly start: Effect.Effect<void, StartupError>
    /** Also closes every connection. */
    readonly stop: Effect.Effect<void>
  }
>()("mqdesk/mqtt/MqttListener") {}

/** How long a new connection may take over its TLS handshake, and again over its CONNECT. */
export const connectTimeoutMs = 10_000
/** What all connections may hold of large packets that are still arriving, beyond one of the largest. */
const maxIncompleteBytes = 128 * 1024 * 1024
const smallPacketBytes = 16 * 1024

type Handle = (socket: Socket) => Client

const trackConnections = (handle: Handle, maxPacketBytes: number, refused: Refused) => {
  // The broker itself knows only the clients that have logged in.
  const clients = new Map<Socket, Client>()
  const totals = { received: 0, sentOnClosed: 0, incomplete: 0 }
  const accept = (socket: Socket) => {
    const client = handle(socket)
    let incomplete = 0
    const setIncomplete = (bytes: number) => {
      totals.incomplete += bytes - incomplete
      incomplete = bytes
    }
    const withinLimit = packetLimit(maxPacketBytes, setIncomplete)
    const close = (reason: string) => {
      refused(socket.remoteAddress, reason)
      client.close()
    }
    clients.set(socket, client)
    socket.once("close", () => {
      clients.delete(socket)
      setIncomplete(0)
      totals.sentOnClosed += socket.bytesWritten
    })
    // aedes pulls with `read()`, which shows each chunk here before returning it. A closed client parses no more.
    socket.on("data", (chunk: Buffer) => {
      totals.received += chunk.length
      if (!withinLimit(chunk))
        close("its packet is too large (mqtt.max_packet_bytes; 72 KiB for a list of filters)")
      else if (incomplete > smallPacketBytes && totals.incomplete > maxIncompleteBytes + maxPacketBytes)
        close("too many large packets are arriving at once")
    })
  }
  return { clients, totals, accept }
}

/** Opens the broker's port until the Scope closes. */
export const listen = Effect.fnUntraced(function* (
  broker: Aedes,
  handle: Handle,
  settings: MqttSettings,
  refused: Refused,
) {
  const { host, max_connections } = settings
  let { port } = settings
  const { clients, totals, accept } = trackConnections(handle, settings.max_packet_bytes, refused)
  const tls = yield* readListenerTls(settings)
  const secure =
    tls.cert && createTlsServer({ ...tls, noDelay: true, handshakeTimeout: connectTimeoutMs }, accept)
  if (secure) yield* reloadOnHangUp(secure, "mqtt", settings)
  // After a handshake's timeout, Node leaves the socket open.
  secure?.on("tlsClientError", (_, socket) => socket.destroy())
  const server = secure ?? createServer({ noDelay: true }, accept)
  server.maxConnections = max_connections
  server.on("drop", (peer) =>
    refused(peer?.remoteAddress, `it has its limit of ${max_connections} connections (mqtt.max_connections)`),
  )
  // These include the ones that are still in their handshake.
  const sockets = new Set<Socket>()
  server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))))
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
      for (const socket of sockets) socket.destroy()
    }),
  )

  yield* Effect.acquireRelease(start, () => stop)
  // Such as running out of file descriptors in `accept`, which would otherwise end the process.
  server.on("error", (error) => broker.emit("error", error))
  return MqttListener.of({
    bind: bind(),
    scheme: secure ? "mqtts" : "mqtt",
    running: () => server.listening,
    connections: () => clients.size,
    bytes: () => ({
      received: totals.received,
      sent: clients.keys().reduce((sum, socket) => sum + socket.bytesWritten, totals.sentOnClosed),
    }),
    start,
    stop,
  })
})
