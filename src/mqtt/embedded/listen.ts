import { once } from "node:events"
import { type AddressInfo, createServer, isIPv6 } from "node:net"
import type { Aedes, Client } from "aedes"
import * as Effect from "effect/Effect"
import type { MqttSettings } from "../../config/mqtt.ts"
import { listenError } from "../../StartupError.ts"
import { packetLimit } from "./packetLimit.ts"

/** Opens the broker's port until the Scope closes, and gives its URL. */
export const listen = Effect.fnUntraced(function* (
  broker: Aedes,
  { host, port, max_packet_bytes }: MqttSettings,
) {
  // The broker itself knows only the clients that have logged in.
  const clients = new Set<Client>()
  const server = createServer({ noDelay: true }, (socket) => {
    const client = broker.handle(socket)
    const withinLimit = packetLimit(max_packet_bytes)
    clients.add(client)
    socket.once("close", () => clients.delete(client))
    // aedes pulls with `read()`, which shows each chunk here before returning it. A closed client parses no more.
    socket.on("data", (chunk: Buffer) => {
      if (!withinLimit(chunk)) client.close()
    })
  })
  const urlHost = isIPv6(host) ? `[${host}]` : host

  yield* Effect.acquireRelease(
    Effect.tryPromise({
      try: () => once(server.listen(port, host), "listening"),
      catch: (cause) =>
        listenError(
          cause,
          `${urlHost}:${port}`,
          "Move the embedded broker with --mqtt-port, or use another with --mqtt.",
        ),
    }),
    () =>
      Effect.callback<void>((resume) => {
        server.close(() => resume(Effect.void))
        for (const client of clients) client.close()
      }),
  )
  // Such as running out of file descriptors in `accept`, which would otherwise end the process.
  server.on("error", (error) => broker.emit("error", error))
  return `mqtt://${urlHost}:${(server.address() as AddressInfo).port}`
})
