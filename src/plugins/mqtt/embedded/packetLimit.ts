const maxLengthBytes = 4

/**
 * Follows the fixed headers in one connection's bytes, and gives false as soon as one announces a packet over the
 * limit. aedes has no limit of its own, and would buffer up to 256 MiB from a client that hasn't logged in.
 */
export const packetLimit = (maxBytes: number): ((chunk: Uint8Array) => boolean) => {
  let headerBytes = 0
  let bodyBytes = 0
  let bytesToSkip = 0
  return (chunk) => {
    let offset = bytesToSkip
    for (let byte = chunk[offset]; byte !== undefined; byte = chunk[offset]) {
      offset++
      // The first byte is the packet's type. The length follows, seven bits at a time, lowest first.
      if (++headerBytes === 1) continue
      bodyBytes += (byte & 0x7f) * 128 ** (headerBytes - 2)
      if (headerBytes + bodyBytes > maxBytes || headerBytes - 1 > maxLengthBytes) return false
      if (byte < 0x80) {
        offset += bodyBytes
        headerBytes = bodyBytes = 0
      }
    }
    bytesToSkip = offset - chunk.length
    return true
  }
}
