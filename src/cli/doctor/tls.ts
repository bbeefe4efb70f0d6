import { X509Certificate } from "node:crypto"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Settings } from "../../config/Settings.ts"
import { makeServer } from "../../http/server.ts"
import { StartupError } from "../../lib/StartupError.ts"
import { readTlsFiles } from "../../lib/tls.ts"
import * as Check from "../../toolkit/Check.ts"

export const checkTls = Check.make(
  "http tls",
  "See TLS in docs/operations.md.",
  Effect.gen(function* () {
    const { http } = yield* Settings
    // The server never listens; making it applies the rules of `serve`.
    yield* makeServer(() => {})
    const { cert } = yield* readTlsFiles("http", http)
    if (cert === undefined) return http.behind_tls_proxy ? "left to a proxy" : "not needed on loopback"
    const { validToDate } = new X509Certificate(cert)
    const end = validToDate.toISOString()
    return validToDate.getTime() > (yield* Clock.currentTimeMillis)
      ? `the certificate is valid until ${end}`
      : yield* new StartupError({ message: `the certificate expired at ${end}; renew http.cert_file` })
  }),
)
