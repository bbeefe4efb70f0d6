import { X509Certificate } from "node:crypto"
import { once } from "node:events"
import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { connect } from "node:tls"
import { expect, it, onTestFinished } from "vitest"
import { writeLoopbackCertificate } from "../../scripts/support/certificate.ts"
import { tempFolder } from "../support/app.ts"
import { startService } from "../support/process.ts"

const newFolder = () => {
  const folder = tempFolder()
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

it(
  "takes a renewed certificate on SIGHUP, and keeps it if the next is bad",
  { timeout: 30_000 },
  async () => {
    const folder = newFolder()
    const { certFile, keyFile } = await writeLoopbackCertificate(folder)
    const oldKey = readFileSync(keyFile)
    const env = { MQDESK_HTTP__CERT_FILE: certFile, MQDESK_HTTP__KEY_FILE: keyFile }
    const service = await startService(folder, { env })
    onTestFinished(async () => void (await service.stop()))
    await writeLoopbackCertificate(folder)
    const ca = readFileSync(certFile)
    const servedAfterHangUp = async (logged) => {
      service.child.kill("SIGHUP")
      await expect.poll(() => service.output.stderr, { timeout: 10_000 }).toContain(logged)
      const socket = connect({ host: "127.0.0.1", port: Number(new URL(service.url).port), ca })
      await once(socket, "secureConnect")
      const { fingerprint256 } = socket.getPeerCertificate()
      socket.destroy()
      return fingerprint256
    }
    const renewed = new X509Certificate(ca).fingerprint256
    expect(await servedAfterHangUp("reloaded the certificate")).toBe(renewed)
    writeFileSync(keyFile, oldKey)
    expect(await servedAfterHangUp("the old one stays")).toBe(renewed)
  },
)

it("outlives SIGHUP without TLS", { timeout: 30_000 }, async () => {
  const service = await startService(newFolder())
  service.child.kill("SIGHUP")
  expect((await service.rpc("ping")).result).toEqual({})
  expect((await service.stop()).code).toBe(0)
})
