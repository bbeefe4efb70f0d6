import { once } from "node:events"
import { readFileSync, rmSync } from "node:fs"
import * as net from "node:net"
import { setImmediate as nextTurn } from "node:timers/promises"
import * as tls from "node:tls"
import { expect, it, onTestFinished, vi } from "vitest"
import { writeLoopbackCertificate } from "../../scripts/support/certificate.ts"
import { Outlet, UnsentTotal } from "../../src/plugins/mqtt/embedded/Outlet.ts"
import { tempFolder } from "../support/app.ts"

const connectedPair = async (isSecure: boolean) => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  const { certFile, keyFile } = await writeLoopbackCertificate(folder)
  const [cert, key] = [readFileSync(certFile), readFileSync(keyFile)]
  const server = isSecure ? tls.createServer({ cert, key }) : net.createServer()
  await once(server.listen(0, "127.0.0.1"), "listening")
  const target = { host: "127.0.0.1", port: server.address().port }
  const reader = isSecure ? tls.connect({ ...target, ca: cert }) : net.connect(target)
  const [writer] = await once(server, isSecure ? "secureConnection" : "connection")
  onTestFinished(() => {
    for (const socket of [writer, reader]) socket.destroy()
    server.close()
  })
  return { reader, writer }
}

it.each([false, true])(
  "sees a client read in the middle of a batch of writes (TLS: %s)",
  async (isSecure) => {
    const { reader, writer } = await connectedPair(isSecure)
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] })
    onTestFinished(() => void vi.useRealTimers())
    const onStall = vi.fn()
    const outlet = new Outlet(writer, new UnsentTotal(), 1000, onStall)
    const message = { topic: "t", payload: Buffer.alloc(1e6), qos: 0, retain: false, packetId: 0, dup: false }
    for (let n = 0; n < 60; n++) outlet.publish(message)
    await nextTurn()
    // More than the system's buffers hold.
    await new Promise((resolve) =>
      reader.on("data", () => reader.bytesRead > 20e6 && resolve(reader.pause())),
    )
    vi.advanceTimersByTime(1000)
    expect(onStall).not.toHaveBeenCalled()
    vi.advanceTimersByTime(1000)
    expect(onStall).toHaveBeenCalledOnce()
  },
)
