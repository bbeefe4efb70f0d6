// Ownership of what 0.1.0 stored, which has no claims, no group owners, and mailboxes that belong to nobody.
import { Effect, Struct } from "effect"
import { expect, it } from "vitest"
import { Actors } from "../../src/plugins/mailbox/Actors.ts"
import { Claims } from "../../src/plugins/mailbox/ownership/Claims.ts"
import { describeWithStoreSettings } from "../support/stores.ts"
import { payloads, startOffice } from "./privacySupport.ts"

const rewrite = (app, address, change) =>
  app.run(
    Actors.use(({ ask }) =>
      ask(address, {
        step: (transaction) => Effect.sync(() => (transaction.state = change(transaction.state))),
      }),
    ),
  )

const dropClaims = (app) =>
  app.run(
    Claims.use((claims) =>
      Effect.flatMap(
        claims.entries,
        Effect.forEach(({ key }) => claims.remove(key)),
      ),
    ),
  )

describeWithStoreSettings("data from 0.1.0", (store) => {
  it("keeps names and inboxes with the keys that used them", async () => {
    const { app, alice, eve } = await startOffice(store)
    await alice.create("code.reviewer.inbox")
    await eve.send("code.reviewer.inbox", "old")
    await alice.register("night-watch")
    await dropClaims(app)
    expect(payloads(await eve.as({ agent: "code-reviewer" }).fetch())).toBe("permission_denied")
    expect((await eve.register("night-watch")).code).toBe("conflict")
    expect((await eve.create("night.watch.inbox")).code).toBe("conflict")
    expect(payloads(await alice.as({ agent: "code-reviewer" }).fetch())).toEqual(["old"])
  })

  it("gives a mailbox with no owner to the holder of its name, or else to its first sender", async () => {
    const { app, key, alice, eve } = await startOffice(store)
    for (const address of ["bob.inbox", "carol.inbox"]) {
      await alice.as({ auto: "create" }).send(address, "old")
      await rewrite(app, address, (state) => ({
        ...state,
        head: { ...Struct.omit(state.head, ["origin"]), owner: null },
      }))
    }
    await dropClaims(app)
    expect(payloads(await (await key("bob")).fetch())).toEqual(["old"])
    expect((await eve.create("carol.inbox")).code).toBe("conflict")
    expect(payloads(await eve.as({ agent: "carol", auto: "inbox" }).fetch())).toEqual([])
    expect(payloads(await alice.fetch("carol.inbox"))).toEqual(["old"])
  })

  it("keeps a default group's position, for its key alone", async () => {
    const { app, key, eve } = await startOffice(store)
    // With no revoked key to inherit from, this owns things by its plain name, as the keys of 0.1.0 do.
    const bob = await key("bob", { inherit: true })
    await eve.create("team", { shared: true })
    for (const payload of "ab") await eve.send("team", payload)
    await bob.fetch("team", { max_messages: 1, auto_ack: true })
    await rewrite(app, "team", (state) => ({
      ...state,
      groups: new Map([["bob", Struct.omit(state.groups.get("bob"), ["owner"])]]),
    }))
    expect(payloads(await eve.fetch("team", { group_name: "bob" }))).toBe("permission_denied")
    expect(payloads(await bob.fetch("team"))).toEqual(["b"])
  })
})
