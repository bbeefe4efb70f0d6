import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import { expect, it, onTestFinished, vi } from "vitest"
import { Authenticator } from "../../src/toolkit/core.ts"
import { startApp } from "../support/app.ts"
import { closing, device, receivedBy, longWait } from "./support.ts"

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
  const received = await receivedBy(witness, "t")
  const client = await device(app.mqttUrl, { ...revoked, will: { topic: "t", payload: "will" } })
  const closed = closing(client)

  await app.revokeKey("revoked")
  await app.run(TestClock.adjust(999))
  await closed
  await expect(device(app.mqttUrl, revoked)).rejects.toMatchObject({ code: 4 })
  await witness.publishAsync("t", "still here", { qos: 1 })
  await expect.poll(() => received, longWait).toEqual(["still here"])
})

it("goes on dropping revoked keys while the check of another key has a defect", async () => {
  const app = await startApp({ services: TestClock.layer() })
  onTestFinished(() => app.stop())
  const connect = async (name: string) => {
    const password = (await app.createKey({ name, scopes: ["publish"] })).api_secret
    return { password, client: await device(app.mqttUrl, { username: name, password }) }
  }
  const [faulty, revoked] = [await connect("faulty"), await connect("revoked")]
  const authenticator = await app.run(Authenticator)
  const { recheck } = authenticator
  let defects = 0
  vi.spyOn(authenticator, "recheck").mockImplementation((credentials) => {
    if (credentials.secret !== faulty.password) return recheck(credentials)
    defects++
    return Effect.die(new Error("a defect"))
  })
  await app.run(TestClock.adjust(250))
  expect(defects).toBe(1)

  const closed = closing(revoked.client)
  await app.revokeKey("revoked")
  await app.run(TestClock.adjust(999))
  await closed
  expect(faulty.client.connected).toBe(true)
})
