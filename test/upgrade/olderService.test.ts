// 0.1.0 ignores what confines a key, so it and today's mqdesk keep off each other's store.
import { Kvm } from "@nats-io/kv"
import { connect } from "@nats-io/transport-node"
import { expect, it, onTestFinished } from "vitest"
import { temporaryFolder } from "../../scripts/support/cleanup.ts"
import { describeWithBroker, startNats } from "../support/brokers.ts"
import { deployment } from "./deployment.ts"
import streams from "./fixtures/0.1.0/streams.json" with { type: "json" }
import { dumpStreams, restoreStreams } from "./streams.ts"

const storeOfFirstRelease = async () => {
  const nats = await startNats()
  onTestFinished(() => nats.stop())
  await restoreStreams(nats.url, streams)
  const connection = await connect({ servers: nats.url })
  onTestFinished(() => connection.close())
  const subscribe = async (subject) => {
    connection.subscribe(subject)
    await connection.flush()
  }
  const stored = async (bucket, key) => {
    const kv = await new Kvm(connection).open(`MQDESK_main_${bucket}`)
    return (await kv.get(`k${Buffer.from(key).toString("base64url")}`)).json()
  }
  const { cli, serve } = deployment({ folder: temporaryFolder("upgrade"), storeUrl: nats.url })
  const createKey = () => cli("keys", "create", "team", "--allow", "mqtt:team/#")
  return { url: nats.url, connection, subscribe, stored, cli, serve, createKey }
}

describeWithBroker("nats", "0.1.0 and a JetStream store", () => {
  it("lets neither serve nor a command change a store on which 0.1.0 still runs", async () => {
    const { url, connection, subscribe, serve, createKey } = await storeOfFirstRelease()
    // All that a replica of 0.1.0 shows of itself.
    await subscribe("$MQDESK.main.notice.session_ended.*")
    const before = await dumpStreams(url)
    await expect(createKey()).rejects.toThrow("Stop 0.1.0 on every replica")
    await expect(serve("unused")).rejects.toThrow("Stop 0.1.0 on every replica")
    expect(await dumpStreams(url)).toEqual(before)
    await connection.drain()
    expect(await createKey()).toContain("api_secret")
  })

  it.for(["$MQDESK.other.notice.session_ended.*", "$MQDESK.>"])(
    "doesn't take a subscriber to %s for 0.1.0",
    async (subject) => {
      const { subscribe, createKey } = await storeOfFirstRelease()
      await subscribe(subject)
      expect(await createKey()).toContain("api_secret")
    },
  )

  it("writes keys without the field that 0.1.0 needs to accept or rotate one", async () => {
    const { cli, stored, createKey } = await storeOfFirstRelease()
    expect(await stored("keys", "alice")).toHaveProperty("secret_sha256")
    await createKey()
    await cli("keys", "rotate", "alice", "--expires", "1d")
    for (const name of ["team", "alice"])
      expect(await stored("keys", name)).not.toHaveProperty("secret_sha256")
  })

  it("leaves a mark on which 0.1.0 can't start", async () => {
    const { serve, stored } = await storeOfFirstRelease()
    expect(await stored("marks", "first_key_made")).toBe(true)
    await (await serve("unused")).stop()
    expect(await stored("marks", "first_key_made")).toBeTypeOf("string")
  })
})
