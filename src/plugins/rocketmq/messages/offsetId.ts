// An offset id is a broker's IP address, its port and a place in its commit log, in hex.
import { lookup } from "node:dns/promises"
import { SocketAddress } from "node:net"
import * as Effect from "effect/Effect"
import type { Endpoint } from "../AdminSession.ts"
import { splitAddress } from "../remoting/Connection.ts"

const ipOf = (bytes: Buffer): string =>
  bytes.length === 4
    ? bytes.join(".")
    : new SocketAddress({ family: "ipv6", address: bytes.toString("hex").replace(/.{4}(?!$)/g, "$&:") })
        .address

// A broker may be registered by name, though its ids hold the address.
const ipsOf = (host: string) =>
  Effect.tryPromise(() => lookup(host, { all: true })).pipe(
    Effect.map((found) => found.map(({ address }) => address)),
  )

/**
 * Which of these brokers the id points into, if any. The address in it is only ever compared, never
 * connected to: a caller chooses it, and a unique id has the same form.
 */
export const locateOffsetId = Effect.fnUntraced(function* (id: string, brokers: ReadonlyArray<Endpoint>) {
  if (!/^([\da-f]{32}|[\da-f]{56})$/i.test(id)) return undefined
  const bytes = Buffer.from(id, "hex")
  const ip = ipOf(bytes.subarray(0, -12))
  const position = bytes.readBigInt64BE(bytes.length - 8)
  for (const broker of brokers) {
    const { host, port } = splitAddress(broker.address)
    if (position < 0n || port !== bytes.readInt32BE(bytes.length - 12)) continue
    // A broker whose name doesn't resolve is reported by the search that follows.
    const ips = yield* Effect.orElseSucceed(ipsOf(host), (): Array<string> => [])
    if (ips.includes(ip)) return { broker, position }
  }
  return undefined
})
