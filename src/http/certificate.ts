// Takes a renewed certificate on SIGHUP. Open connections go on with the old one.
import { createPrivateKey, X509Certificate } from "node:crypto"
import type { Server } from "node:https"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import { Settings } from "../config/Settings.ts"
import { StartupError } from "../lib/StartupError.ts"
import { readTlsFiles } from "../lib/tls.ts"

/** Until the Scope closes, SIGHUP calls `handle` and doesn't end the process. */
export const onHangUp = (handle: () => void) =>
  Effect.acquireRelease(
    Effect.sync(() => process.on("SIGHUP", handle)),
    () => Effect.sync(() => process.off("SIGHUP", handle)),
  )

const reload = Effect.fnUntraced(function* (server: Server, http: Settings["Service"]["http"]) {
  const { cert = "", key = "" } = yield* readTlsFiles("http", http)
  const now = yield* Clock.currentTimeMillis
  const end = yield* Effect.try({
    try: () => {
      const certificate = new X509Certificate(cert)
      // TLS would accept a key of another type, and then fail every handshake.
      if (!certificate.checkPrivateKey(createPrivateKey(key))) throw new Error("the key is not its own")
      if (certificate.validToDate.getTime() <= now) throw new Error("it has expired")
      server.setSecureContext({ cert, key })
      return certificate.validToDate.toISOString()
    },
    catch: (cause) => new StartupError({ message: (cause as Error).message }),
  })
  yield* Effect.logInfo(`reloaded the certificate, which is valid until ${end}`)
})

export const reloadOnHangUp = Effect.fnUntraced(function* (server: Server) {
  const { http } = yield* Settings
  const fork = yield* FiberSet.makeRuntime<never>()
  const attempt = Effect.catch(reload(server, http), ({ message }) =>
    Effect.logError(`the new certificate can't be used, so the old one stays: ${message}`),
  )
  yield* onHangUp(() => void fork(attempt))
})
