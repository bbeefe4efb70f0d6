const maxLengthBytes = 4
const [subscribe, unsubscribe] = [8, 10]
/** aedes handles all the filters of a packet in one go. This has room for the longest one. */
const maxFilterListBytes = 72 * 1024

/**
 * Follows the fixed headers in one connection's bytes, and gives false as soon as one announces a packet over the
 * limit. aedes has no limit of its own, and would buffer up to 256 MiB from a client that hasn't logged in.
 * `onIncomplete` hears how much has come of a packet that is still arriving.
 */
export const packetLimit = (
  maxBytes: number,
  onIncomplete: (bytes: number) => void = () => {},
): ((chunk: Uint8Array) => boolean) => {
  let limit = maxBytes
  let lastBodyBytes = 0
  let headerBytes = 0
  let bodyBytes = 0
  let bytesToSkip = 0
  return (chunk) => {
    let offset = bytesToSkip
    for (let byte = chunk[offset]; byte !== undefined; byte = chunk[offset]) {
      offset++
      // The first byte is the packet's type. The length follows, seven bits at a time, lowest first.
      if (++headerBytes === 1) {
        const isFilterList = byte >> 4 === subscribe || byte >> 4 === unsubscribe
        limit = isFilterList ? Math.min(maxBytes, maxFilterListBytes) : maxBytes
        continue
      }
      bodyBytes += (byte & 0x7f) * 128 ** (headerBytes - 2)
      if (headerBytes + bodyBytes > limit || headerBytes - 1 > maxLengthBytes) return false
      if (byte < 0x80) {
        offset += bodyBytes
        lastBodyBytes = bodyBytes
        headerBytes = bodyBytes = 0
      }
    }
    bytesToSkip = offset - chunk.length
    onIncomplete(bytesToSkip > 0 ? lastBodyBytes - bytesToSkip : 0)
    return true
  }
}
