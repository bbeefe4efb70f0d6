// Against DNS rebinding: a page on another site reaches this port only under that site's name.
import { isIP } from "node:net"
import type { Settings } from "../config/Settings.ts"
import { isLoopback } from "../lib/loopback.ts"

const hostnameOf = (authority: string) =>
  URL.parse(`http://${authority}`)?.hostname.replace(/^\[(.*)\]$/, "$1")

export const originRules = ({ host, allowed_hosts, allowed_origins }: Settings["Service"]["http"]) => {
  const names = new Set([host, "localhost", ...allowed_hosts].map(hostnameOf))
  const origins = new Set(
    allowed_origins.map((origin) => URL.parse(origin)?.origin).filter((origin) => origin !== "null"),
  )
  const anyHost = allowed_hosts.includes("*")
  let lastAllowed: string | undefined

  return {
    allowsHost: (header: string | undefined): boolean => {
      if (anyHost || header === undefined || header === lastAllowed) return true
      const name = hostnameOf(header)
      const allowed = name !== undefined && (names.has(name) || isIP(name) !== 0)
      if (allowed) lastAllowed = header
      return allowed
    },
    allowsOrigin: (header: string, hostHeader: string | undefined): boolean => {
      const url = URL.parse(header)
      if (url === null) return false
      const own = !anyHost && url.host === hostHeader
      return (
        own ||
        origins.has(url.origin) ||
        allowed_origins.includes(header) ||
        isLoopback(hostnameOf(url.host) ?? "")
      )
    },
  }
}
