// @nats-io/transport-node 3.4 ignores `close` until the server has greeted it, so giving up on a
// silent or unreachable server would leave the socket open and the process alive.
// The prototype is patched, since `connect` takes no transport and resets the global factory.
import { once } from "node:events"
import { createConnection } from "node:net"
import { connect, errors, MsgHdrsImpl, type NodeConnectionOptions } from "@nats-io/transport-node"
import { RequestOne, TE } from "@nats-io/transport-node/lib/nats-base-client.js"
import { NodeTransport } from "@nats-io/transport-node/lib/node_transport.js"
import { holdWrites } from "../holdWrites.ts"
import { decodeHeaders } from "./headers.ts"

const { close: originalClose, send: originalSend } = NodeTransport.prototype

const patches: Pick<NodeTransport, "dial" | "send" | "close"> & ThisType<NodeTransport> = {
  // The socket is held from the start, so that one still connecting can be closed too.
  async dial({ hostname, port }) {
    this.socket = createConnection({ host: hostname, port, noDelay: true })
    await once(this.socket, "connect")
    return this.socket
  },
  // The client would write after each callback that publishes.
  send(frame) {
    if (this.socket) holdWrites(this.socket)
    originalSend.call(this, frame)
  },
  async close(error) {
    return this.connected ? originalClose.call(this, error) : this.discard()
  },
}

const originalCancel = RequestOne.prototype.cancel
const cancelled = new errors.RequestError("cancelled")

/** The client cancels each request once it is answered, and would build an Error that nobody sees. */
function cancelRequest(this: RequestOne, error: Error = cancelled) {
  originalCancel.call(this, error)
}

/** The client's `connect`, except that an attempt which is given up closes its socket, and that any headers can be read. */
export const connectNats = (options: NodeConnectionOptions) => {
  Object.assign(NodeTransport.prototype, patches)
  // A TextEncoder allocates memory outside the heap for each protocol line, where a Buffer comes from a pool.
  TE.encode = (text = "") => Buffer.from(text)
  MsgHdrsImpl.decode = decodeHeaders
  RequestOne.prototype.cancel = cancelRequest
  return connect(options)
}
