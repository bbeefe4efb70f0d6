import { join } from "node:path"
import { loopback } from "./ports.ts"
import { run } from "./programs.ts"

/** Writes a self-signed certificate for localhost. Being self-signed, it is its own CA file. */
export async function writeLoopbackCertificate(folder: string) {
  const certFile = join(folder, "cert.pem")
  const keyFile = join(folder, "key.pem")
  await run(
    "openssl",
    [
      ["req", "-x509", "-nodes", "-days", "2"],
      ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"],
      ["-subj", "/CN=localhost", "-addext", `subjectAltName=DNS:localhost,IP:${loopback}`],
      ["-out", certFile, "-keyout", keyFile],
    ].flat(),
  )
  return { certFile, keyFile }
}
