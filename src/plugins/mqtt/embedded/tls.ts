import * as Effect from "effect/Effect"
import { isLoopback } from "../../../lib/loopback.ts"
import { StartupError } from "../../../lib/StartupError.ts"
import { readTlsFiles } from "../../../lib/tls.ts"
import type { MqttSettings } from "../settings.ts"

/** The port's certificate and key, if it has them. Beyond loopback it needs them, or a proxy. */
export const readListenerTls = Effect.fnUntraced(function* (settings: MqttSettings) {
  const { host, behind_tls_proxy } = settings
  const tls = yield* readTlsFiles("mqtt", settings)
  if (tls.cert !== undefined || isLoopback(host) || behind_tls_proxy) return tls
  return yield* new StartupError({
    message: `MQTT keys and passwords would reach ${host} unencrypted. Set mqtt.cert_file and mqtt.key_file, or mqtt.behind_tls_proxy = true if a proxy terminates TLS.`,
  })
})
