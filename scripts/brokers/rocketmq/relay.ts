import { once } from "node:events"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"
import { setTimeout as sleep } from "node:timers/promises"
import { loopback } from "../../support/ports.ts"

interface RelayedRequest {
  /** A broker's name, or `nameserver`. */
  readonly to: string
  readonly code: number
  readonly fields: Readonly<Record<string, string>>
}

interface Cluster {
  readonly nameserver: string
  readonly brokers: ReadonlyArray<{ readonly name: string; readonly address: string }>
}

/**
 * Stands between a client that sends JSON headers and a cluster without TLS. It records each request,
 * and puts its own addresses in the NameServer's replies so that the brokers are reached through it too.
 */
export async function startRelay(cluster: Cluster) {
  const shape = { roundTripMs: 0, oneAtATime: false }
  const requests: Array<RelayedRequest> = []
  const sockets = new Set<Socket>()
  const standIns = new Map<string, string>()
  let line: Promise<unknown> = Promise.resolve()

  function relay(to: string, address: string, client: Socket) {
    const server = connect({ host: loopback, port: Number(address.split(":")[1]), noDelay: true })
    const closed = new Promise((resolve) => server.on("close", resolve))
    for (const socket of [client, server]) {
      sockets.add(socket)
      // "close" follows every error.
      socket.on("error", () => {})
      socket.on("close", () => {
        sockets.delete(socket)
        client.destroy()
        server.destroy()
      })
    }
    let onReply: (() => void) | undefined
    onFrames(server, (frame) => {
      client.write(to === "nameserver" ? replaceInBody(frame, standIns) : frame)
      onReply?.()
    })
    onFrames(client, (frame) => {
      const { code, extFields: fields = {} } = JSON.parse(frame.toString("utf8", 8, bodyStart(frame)))
      requests.push({ to, code, fields })
      const forward = async () => {
        if (shape.roundTripMs > 0) await sleep(shape.roundTripMs)
        server.write(frame)
      }
      if (!shape.oneAtATime) return void forward()
      const reply = () => Promise.race([closed, new Promise<void>((resolve) => (onReply = resolve))])
      line = line.then(forward).then(reply)
    })
  }

  const targets = [{ name: "nameserver", address: cluster.nameserver }, ...cluster.brokers]
  const listeners = await Promise.all(
    targets.map(async ({ name, address }) => {
      const listener = createServer({ noDelay: true }, (client) => relay(name, address, client))
      await once(listener.listen(0, loopback), "listening")
      standIns.set(address, `${loopback}:${(listener.address() as AddressInfo).port}`)
      return listener
    }),
  )
  const stop = async () => {
    for (const socket of sockets) socket.destroy()
    await Promise.all(listeners.map((listener) => once(listener.close(), "close")))
  }
  return {
    nameserver: String(standIns.get(cluster.nameserver)),
    /** Change these between calls. One at a time holds across all connections. */
    shape,
    /** Every request so far. */
    requests,
    async requestsDuring(action: () => Promise<unknown>): Promise<Array<RelayedRequest>> {
      const before = requests.length
      await action()
      return requests.slice(before)
    },
    stop,
    [Symbol.asyncDispose]: stop,
  }
}

const bodyStart = (frame: Buffer) => 8 + frame.readUIntBE(5, 3)

function onFrames(socket: Socket, onFrame: (frame: Buffer) => void): void {
  let pending = Buffer.alloc(0)
  socket.on("data", (bytes: Buffer) => {
    pending = Buffer.concat([pending, bytes])
    while (pending.length >= 4 && pending.length >= 4 + pending.readUInt32BE(0)) {
      const end = 4 + pending.readUInt32BE(0)
      onFrame(pending.subarray(0, end))
      pending = pending.subarray(end)
    }
  })
}

function replaceInBody(frame: Buffer, addresses: ReadonlyMap<string, string>): Buffer {
  const body = frame
    .toString("utf8", bodyStart(frame))
    .replace(/[\d.]+:\d+/g, (old) => addresses.get(old) ?? old)
  const replaced = Buffer.concat([frame.subarray(0, bodyStart(frame)), Buffer.from(body)])
  replaced.writeUInt32BE(replaced.length - 4, 0)
  return replaced
}
