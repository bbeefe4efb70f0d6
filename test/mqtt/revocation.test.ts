import * as TestClock from "effect/testing/TestClock"
import { expect, it, onTestFinished } from "vitest"
import { startApp } from "../support/app.ts"
import { closing, device, heardBy, patiently } from "./support.ts"

it("the embedded broker drops a revoked key's clients within a second, without their wills", async () => {
  const app = await startApp({ services: TestClock.layer() })
  onTestFinished(async () => {
    await app.stop()
  })
  const login = async (name: string) => ({
    username: name,
    password: (await app.createKey({ name, scopes: ["publish"] })).api_secret,
  })
  const [kept, revoked] = [await login("kept"), await login("revoked")]
  const witness = await device(app.mqttUrl, kept)
  const heard = await heardBy(witness, "t")
  const client = await device(app.mqttUrl, { ...revoked, will: { topic: "t", payload: "will" } })
  const closed = closing(client)

  await app.revokeKey("revoked")
  await app.run(TestClock.adjust(999))
  await closed
  await expect(device(app.mqttUrl, revoked)).rejects.toMatchObject({ code: 4 })
  await witness.publishAsync("t", "still here", { qos: 1 })
  await expect.poll(() => heard, patiently).toEqual(["still here"])
})
