import * as Effect from "effect/Effect"
import { Settings } from "../../config/Settings.ts"
import { makeServer } from "../../http/server.ts"
import { describeCertificate } from "../../lib/certificate.ts"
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
    return yield* describeCertificate("http", cert, http.behind_tls_proxy)
  }),
)
