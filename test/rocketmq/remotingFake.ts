// Stands in for a server only to stage faults that a real one won't show on demand.
import { once } from "node:events"
import { createServer } from "node:net"
import { onTestFinished } from "vitest"
import { FrameReader } from "../../src/plugins/rocketmq/remoting/frame.ts"

export const int = (bytes, value) => {
  const buffer = Buffer.alloc(8)
  buffer.writeBigInt64BE(BigInt(value))
  return buffer.subarray(8 - bytes)
}

export const sized = (bytes, value) =>
  Buffer.concat([int(bytes, Buffer.byteLength(value)), Buffer.from(value)])

export const replyFrame = ({
  code = 0,
  opaque,
  remark = "",
  fields = {},
  body = "",
  binary = false,
  flag = 1,
}) => {
  const table = Buffer.concat(
    Object.entries(fields).flatMap(([key, value]) => [sized(2, key), sized(4, value)]),
  )
  const header = binary
    ? Buffer.concat([
        int(2, code),
        int(1, 0),
        int(2, 475),
        int(4, opaque),
        int(4, flag),
        sized(4, remark),
        sized(4, table),
      ])
    : JSON.stringify({ code, version: 475, opaque, flag, remark, extFields: fields })
  return sized(4, Buffer.concat([int(1, Number(binary)), sized(3, header), Buffer.from(body)]))
}

/** `answer` gets each request, a function that replies to it, and the socket. */
export const startFake = async (answer) => {
  const sockets = new Set()
  const requests = []
  const server = createServer((socket) => {
    const frames = new FrameReader()
    sockets.add(socket)
    socket.on("close", () => sockets.delete(socket)).on("error", () => {})
    socket.on("data", (chunk) => {
      for (const request of frames.push(chunk)) {
        requests.push(request)
        answer(request, (reply) => socket.write(replyFrame({ opaque: request.opaque, ...reply })), socket)
      }
    })
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const address = `127.0.0.1:${server.address().port}`
  const stop = () => {
    for (const socket of sockets) socket.destroy()
    return new Promise((resolve) => server.close(resolve))
  }
  onTestFinished(stop)
  return { address, requests, sockets, stop, broker: { brokerName: "broker-a", brokerId: 0, address } }
}
