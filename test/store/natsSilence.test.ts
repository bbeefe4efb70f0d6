import { once } from "node:events"
import { createServer } from "node:net"
import { expect, it, onTestFinished } from "vitest"
import { connectNats } from "../../src/lib/nats/transport.ts"

/** A peer that lets its first `greetings` clients in, and says nothing to the rest. */
const startPeer = async (greetings) => {
  const open = new Set()
  let accepted = 0
  const server = createServer((socket) => {
    open.add(socket.resume())
    socket.on("error", () => {}).on("close", () => open.delete(socket))
    if (accepted++ < greetings)
      socket.once("data", () => socket.end("PONG\r\n")).write('INFO {"version":"2.11.0"}\r\n')
  }).listen(0, "127.0.0.1")
  await once(server, "listening")
  onTestFinished(() => {
    for (const socket of open) socket.destroy()
    server.close()
  })
  return { servers: `127.0.0.1:${server.address().port}`, open, accepted: () => accepted }
}

it("closes the socket of a first attempt that meets silence", async () => {
  const { servers, open, accepted } = await startPeer(0)
  await expect(connectNats({ servers, timeout: 300 })).rejects.toThrow(/timeout/i)
  await expect.poll(() => [accepted(), open.size]).toEqual([1, 0])
})

it("leaves no socket after reconnecting into silence", async () => {
  const { servers, open, accepted } = await startPeer(1)
  const connection = await connectNats({
    servers,
    timeout: 500,
    reconnectTimeWait: 10,
    reconnectJitter: 1,
    maxReconnectAttempts: -1,
  })
  await expect.poll(accepted, { timeout: 4000 }).toBeGreaterThan(2)
  await connection.close()
  await expect.poll(() => open.size).toBe(0)
})
