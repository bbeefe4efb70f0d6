// What one key can't do to another's mail: groups, leases, suggestions, confinement, tokens and lost replies.
import { once } from "node:events"
import { connect } from "node:net"
import { Effect } from "effect"
import { expect, it } from "vitest"
import { Actors } from "../../src/plugins/mailbox/Actors.ts"
import { Mailboxes } from "../../src/plugins/mailbox/Mailboxes.ts"
import { nativeOwner } from "../../src/plugins/mailbox/protocol.ts"
import { describeWithStoreSettings } from "../support/stores.ts"
import { payloads, startOffice } from "./privacySupport.ts"
import { requester, texts } from "./stores.ts"

describeWithStoreSettings("a shared mailbox", (store) => {
  const startQueue = async () => {
    const office = await startOffice(store)
    await office.admin.create("team", { shared: true })
    await office.admin.send("team", "task")
    return office
  }

  it("keeps a default group to its key", async () => {
    const { alice, eve, admin } = await startQueue()
    await alice.fetch("team")
    const hers = { mail_address: "team", group_name: "alice" }
    for (const who of [eve, admin]) {
      for (const [tool, args] of [
        ["fetch_messages", {}],
        ["fetch_messages", { reset_to: "latest" }],
        ["ack_message", { msg_id: 0 }],
        ["ack_message", { msg_id: 0, renew_seconds: 0 }],
      ])
        expect((await who.call(tool, { ...hers, ...args })).code).toBe("permission_denied")
    }
    expect((await alice.call("ack_message", { ...hers, msg_id: 0 })).acked).toBe(true)
  })

  it("gives a key its copy though another used its name for a group first", async () => {
    const { app, alice, eve, admin } = await startQueue()
    const taking = { group_name: "alice", auto_ack: true }
    await eve.fetch("team", taking)
    expect(payloads(await alice.fetch("team"))).toEqual(["task"])
    const waiting = [
      eve.fetch("team", { ...taking, wait_seconds: 20 }),
      alice.fetch("team", { wait_seconds: 20 }),
    ]
    await expect.poll(() => app.run(Actors.useSync((actors) => actors.stats().parked))).toBe(2)
    await admin.send("team", "next")
    expect((await Promise.all(waiting)).map(payloads)).toEqual([["next"], ["next"]])
  })

  it("lets keys share a named group, and not each other's leases", async () => {
    const { alice, eve } = await startQueue()
    const workers = { mail_address: "team", group_name: "workers" }
    await alice.call("fetch_messages", workers)
    expect(payloads(await eve.call("fetch_messages", workers))).toEqual([])
    for (const args of [{ msg_id: 0 }, { msg_id: 0, renew_seconds: 0 }])
      expect((await eve.call("ack_message", { ...workers, ...args })).code).toBe("conflict")
    expect((await eve.call("fetch_messages", { ...workers, reset_to: "latest" })).code).toBe("conflict")
    await alice.call("ack_message", { ...workers, msg_id: 0, renew_seconds: 0 })
    expect(payloads(await eve.call("fetch_messages", workers))).toEqual(["task"])
  })

  it("keeps leased mail from another key's delete", async () => {
    const { app, alice } = await startQueue()
    await alice.fetch("team")
    const deleteAs = (owner) =>
      app.run(
        Mailboxes.use((mailboxes) =>
          mailboxes.delete({ mail_address: "team", msg_id: 0 }, requester(owner)),
        ).pipe(Effect.match({ onSuccess: (reply) => reply.deleted, onFailure: (error) => error.reason })),
      )
    expect(await deleteAs(nativeOwner)).toBe("conflict")
    await alice.call("ack_message", { mail_address: "team", msg_id: 0 })
    expect(await deleteAs(nativeOwner)).toBe(true)
  })

  it("refuses an idempotency key that was used for other content", async () => {
    const { alice } = await startQueue()
    const send = (payload, more?) => alice.send("team", payload, { idempotency_key: "1", ...more })
    await send("a")
    expect((await send("a")).duplicate).toBe(true)
    for (const other of [await send("b"), await send("a", { tags: ["t"] })])
      expect(other.code).toBe("conflict")
  })
})

describeWithStoreSettings("private mail", (store) => {
  it("is suggested only to those who may read it", async () => {
    const { alice, eve } = await startOffice(store)
    await alice.create("merger.plans")
    expect((await alice.fetch("merger.plan")).message).toContain("merger.plans")
    for (const error of [await eve.fetch("merger.plan"), await eve.send("merger", "x")]) {
      expect(error.code).toBe("not_found")
      expect(JSON.stringify(error)).not.toContain("merger.plans")
    }
  })

  it("is a token's own, and not that of the same subject from another issuer", async () => {
    const { app, alice, eve } = await startOffice(store)
    const fetchAs = (owner) =>
      app.run(
        Mailboxes.use((mailboxes) =>
          mailboxes.fetch(
            { max_messages: 9, max_bytes: 9000, wait_seconds: 0, lease_seconds: 9, auto_ack: true },
            requester(owner, { agent: "oauth:ada" }),
          ),
        ).pipe(Effect.match({ onSuccess: texts, onFailure: (error) => error.reason })),
      )
    expect((await eve.create("oauth.ada.inbox")).code).toBe("conflict")
    await eve.as({ auto: "create" }).send("oauth.ada.inbox", "first")
    expect((await eve.create("oauth.ada.inbox", { shared: true })).code).toBe("conflict")
    expect(payloads(await eve.fetch("oauth.ada.inbox"))).toBe("permission_denied")
    expect(await fetchAs("oauth:ada")).toEqual(["first"])
    expect((await alice.send("oauth.ada.inbox", "old")).owner).toBe("oauth:ada")
    expect(payloads(await eve.fetch("oauth.ada.inbox"))).toBe("permission_denied")

    const successor = "0123456789abcdef/oauth:ada"
    expect(await fetchAs(successor)).toBe("not_found")
    await alice.send("oauth.ada.inbox", "new")
    expect(await fetchAs(successor)).toEqual(["new"])
  })

  it("is audited under the inbox that its reader really has", async () => {
    const { app, alice, eve } = await startOffice(store, { audit: { targets: true } })
    await eve.as({ agent: "a-b", auto: "inbox" }).fetch()
    const { mail_address } = await alice.as({ agent: "a_b", auto: "inbox" }).fetch()
    expect(mail_address).not.toBe("a.b.inbox")
    expect(await app.auditRecords()).toContainEqual(
      expect.objectContaining({ key: "alice", operation: "fetch_messages", targets: [mail_address] }),
    )
  })

  it("outlives the ttl that its inbox's earlier owner set", async () => {
    const { key, alice, eve } = await startOffice(store)
    for (const name of ["bob.inbox", "witness"]) await eve.create(name, { ttl: 2 })
    await alice.send("bob.inbox", "kept")
    const bob = await key("bob")
    await expect.poll(async () => (await eve.fetch("witness")).code, { timeout: 5000 }).toBe("not_found")
    expect(payloads(await bob.fetch())).toEqual(["kept"])
  })

  it("is out of a confined key's reach unless it is listed", async () => {
    const { app, key, admin } = await startOffice(store, { audit: { targets: true } })
    for (const name of ["team.tasks", "teams.tasks"]) {
      await admin.create(name, { shared: true })
      await admin.register(name, { mailbox: name })
    }
    const worker = (await key("worker", { role: "administrator", allow: ["mailbox:team.*"] })).as({
      auto: "inbox,create,presence",
    })
    expect((await worker.send("team.tasks", "x")).msg_id).toBe(0)
    expect(payloads(await worker.fetch("team.tasks"))).toEqual(["x"])
    for (const refused of await Promise.all([
      worker.send("teams.tasks", "x"),
      worker.send("new", "x"),
      worker.create("new"),
      worker.create(undefined),
      worker.fetch(),
      worker.fetch("teams.tasks"),
      worker.call("query_mailbox", { mail_address: "teams.tasks" }),
      worker.call("ack_message", { mail_address: "teams.tasks", msg_id: 0 }),
      worker.register("w", { payload: '{"mailbox":"teams.tasks"}' }),
      worker.register("payroll", { mailbox: "team.tasks" }),
    ]))
      expect(refused.code).toBe("permission_denied")
    for (const name of ["teams.tasks", "nobody"])
      expect(await worker.call("unregister_agent", { name })).toEqual({ name, unregistered: false })
    expect(await admin.discover()).toEqual(["team.tasks", "teams.tasks"])
    expect(await worker.discover()).toEqual(["team.tasks"])
    expect((await worker.call("list_toolsets")).confined_to).toEqual(["mailbox:team.*"])
    expect((await worker.fetch("team.task")).message).toMatch(/did you mean team\.tasks\?$/)
    expect((await admin.fetch("worker.inbox")).code).toBe("not_found")
    expect(await app.auditRecords()).toContainEqual(
      expect.objectContaining({ operation: "send_message", result: "ok", targets: ["team.tasks"] }),
    )
  })
})

describeWithStoreSettings("a long reply", (store) => {
  const fetching = (id, _meta?) => ({
    jsonrpc: "2.0",
    id,
    method: "tools/call",
    params: { name: "fetch_messages", arguments: { mail_address: "big", auto_ack: true }, _meta },
  })
  const both = "application/json, text/event-stream"

  it.each([
    ["as JSON", fetching(1), both],
    ["in a batch", [fetching(1), fetching(2)], both],
    ["as an event", fetching(1), "text/event-stream"],
    ["after progress", fetching(1, { progressToken: 1 }), both],
  ])("that is cut off %s consumes nothing, and a whole one does", async (_, message, accept) => {
    const { app, admin } = await startOffice(store)
    await admin.create("big")
    // A quote takes six bytes in a reply, which is then more than the socket's buffers hold.
    await admin.send("big", '"'.repeat(2 ** 20))
    const waiting = async () =>
      (await admin.call("query_mailbox", { mail_address: "big", from_id: 1 })).waiting

    const { host, hostname, port } = new URL(app.url)
    const body = JSON.stringify(message)
    const socket = connect(Number(port), hostname)
    const headers = [
      `host: ${host}`,
      `authorization: Bearer ${app.secret}`,
      `accept: ${accept}`,
      "content-type: application/json",
      `content-length: ${body.length}`,
    ]
    socket.write(`POST /mcp HTTP/1.1\r\n${headers.join("\r\n")}\r\n\r\n${body}`)
    await once(socket, "readable")
    await expect.poll(waiting).toBe(0)
    socket.destroy()
    await expect.poll(waiting).toBe(1)

    const whole = await (await app.post(message, { headers: { accept } })).text()
    expect(whole.length).toBeGreaterThan(6_000_000)
    expect(await waiting()).toBe(0)
  })
})
