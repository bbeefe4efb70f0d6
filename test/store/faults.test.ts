import { expect, it, onTestFinished } from "vitest"
import { describeWithBroker, startNats } from "../support/brokers.ts"
import { attempt, mail_address, readiness, storedMail } from "./faultSupport.ts"
import { eventually, ok, startReplicas } from "./replicaSupport.ts"

describeWithBroker("nats", "the JetStream store under faults", () => {
  it("fails retryably and is not ready while NATS is dead or mute, then recovers unaided", async () => {
    const nats = await startNats()
    onTestFinished(() => nats.stop())
    const { replicas } = await startReplicas(nats.url)
    onTestFinished(() => Promise.all(replicas.map((replica) => replica.stop("SIGKILL"))))
    const [replica] = replicas
    await ok(replica, "create_mailbox", { name: mail_address })
    const outages = [
      ["dead", () => nats.stop("SIGKILL"), () => nats.start()],
      ["mute", () => process.kill(nats.pid, "SIGSTOP"), () => process.kill(nats.pid, "SIGCONT")],
    ]
    for (const [payload, begin, end] of outages) {
      const mail = { mail_address, payload, idempotency_key: payload }
      await begin()
      const sends = await Promise.all(
        Array.from({ length: 30 }, () => attempt(replica, "send_message", mail)),
      )
      expect(sends.filter(({ error }) => !error?.retryable)).toEqual([])
      await eventually(async () => expect(await readiness(replica)).toBe(503))
      // This cause is logged only by the path that waits for no timeout.
      const logged = replica.output.stderr.length
      await eventually(async () => {
        expect((await attempt(replica, "send_message", mail)).error).toMatchObject({ retryable: true })
        expect(replica.output.stderr.slice(logged)).toContain("NATS is unreachable")
      })
      await end()
      await eventually(async () => expect(await readiness(replica)).toBe(200))
      await eventually(() => ok(replica, "send_message", mail))
    }
    expect((await storedMail(replica)).map(({ payload }) => payload)).toEqual(["dead", "mute"])
  })
})
