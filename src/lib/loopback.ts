import { isIPv4 } from "node:net"

export const isLoopback = (hostname: string): boolean =>
  ["localhost", "::1", "[::1]"].includes(hostname) || (isIPv4(hostname) && hostname.startsWith("127."))
