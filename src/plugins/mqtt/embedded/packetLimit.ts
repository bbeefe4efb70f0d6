const mostLengthBytes = 4

/**
 * Follows the fixed headers in one connection's bytes, and gives false as soon as one announces a packet over the
 * limit. aedes has no limit of its own, and would buffer up to 256 MiB from a client that hasn't logged in.
 */
export const packetLimit = (mostBytes: number): ((chunk: Uint8Array) => boolean) => {
  let headerBytes = 0
  let bodyBytes = 0
  let bytesToSkip = 0
  return (chunk) => {
    let at = bytesToSkip
    for (let byte = chunk[at]; byte !== undefined; byte = chunk[at]) {
      at++
      // The first byte is the packet's type. The length follows, seven bits at a time, lowest first.
      if (++headerBytes === 1) continue
      bodyBytes += (byte & 0x7f) * 128 ** (headerBytes - 2)
      if (headerBytes + bodyBytes > mostBytes || headerBytes - 1 > mostLengthBytes) return false
      if (byte < 0x80) {
        at += bodyBytes
        headerBytes = bodyBytes = 0
      }
    }
    bytesToSkip = at - chunk.length
    return true
  }
}
