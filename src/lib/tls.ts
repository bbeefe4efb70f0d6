// Reads the PEM files that a table of settings names, so that a bad one stops the start.
import { X509Certificate } from "node:crypto"
import { readFileSync } from "node:fs"
import { createSecureContext } from "node:tls"
import * as Effect from "effect/Effect"
import { StartupError } from "./StartupError.ts"

export const badSetting = (reason: string) => new StartupError({ message: `bad setting ${reason}` })

const attempt = <A>(setting: string, work: () => A) =>
  Effect.try({ try: work, catch: (cause) => badSetting(`${setting}: ${(cause as Error).message}`) })

export const readTlsFiles = Effect.fnUntraced(function* (
  table: string,
  {
    ca_file,
    cert_file,
    key_file,
  }: { readonly ca_file?: string; readonly cert_file?: string; readonly key_file?: string },
) {
  const tls: { ca?: Buffer; cert?: Buffer; key?: Buffer } = {}
  if (ca_file !== undefined) {
    const ca = yield* attempt(`${table}.ca_file`, () => readFileSync(ca_file))
    // TLS would silently trust nothing.
    yield* attempt(`${table}.ca_file: expected PEM certificates`, () => new X509Certificate(ca.toString()))
    tls.ca = ca
  }
  if (cert_file === undefined && key_file === undefined) return tls
  const pair = `${table}.cert_file and ${table}.key_file`
  if (cert_file === undefined || key_file === undefined)
    return yield* badSetting(`${pair}: set both or neither`)
  tls.cert = yield* attempt(`${table}.cert_file`, () => readFileSync(cert_file))
  tls.key = yield* attempt(`${table}.key_file`, () => readFileSync(key_file))
  yield* attempt(`${pair}: expected a PEM certificate and its key`, () => createSecureContext(tls))
  return tls
})
