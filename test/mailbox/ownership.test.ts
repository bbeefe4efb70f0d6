// Who owns an agent name and its inbox, in every order of events.
import { Duration } from "effect"
import { expect, it } from "vitest"
import { describeWithStoreSettings } from "../support/stores.ts"
import { callerOf, payloads, startOffice } from "./privacySupport.ts"

const waysToTake = {
  create: (who, name) => who.create(`${name}.inbox`),
  share: (who, name) => who.create(`${name}.inbox`, { shared: true, ttl: 100 }),
  send: (who, name) => who.as({ auto: "create" }).send(`${name}.inbox`, "first"),
  auto: (who, name) => who.as({ agent: name, auto: "inbox,presence" }).fetch(),
  capitals: (who, name) => who.as({ agent: name.toUpperCase(), auto: "inbox" }).fetch(),
  punctuation: (who, name) => who.as({ agent: `${name}!`, auto: "inbox" }).fetch(),
  register: (who, name) => who.register(name),
  card: (who, name) => who.register("other", { payload: JSON.stringify({ mailbox: `${name}.inbox` }) }),
}

describeWithStoreSettings("agent names and inboxes", (store) => {
  it.each([
    ["before", "its name"],
    ["after", "its name"],
    ["before", "--agents"],
    ["after", "--agents"],
  ])("belong to a key that is made %s another tries to take them, by %s", async (when, grant) => {
    const { key, alice, eve } = await startOffice(store)
    for (const [name, take] of Object.entries(waysToTake)) {
      const keyName = grant === "--agents" ? `key-${name}` : name
      if (when === "after") await take(eve, name)
      const bob = (await key(keyName, { agents: keyName === name ? [] : [name] })).as({ agent: name })
      if (when === "before") await take(eve, name)

      const sent = await alice.as({ auto: "create" }).send(`${name}.inbox`, "secret")
      expect(sent.owner, name).toBe(keyName)
      expect(payloads(await eve.fetch(`${name}.inbox`)), name).toBe("permission_denied")
      expect((await eve.create(`${name}.inbox`)).code, name).toBe("conflict")
      expect(await eve.discover(), name).not.toContain(name)
      expect(payloads(await bob.fetch()), name).toContain("secret")
      expect(await bob.register(name), name).toMatchObject({ mailbox: `${name}.inbox` })
    }
  })

  it("otherwise belong to the first key that uses them, in any way", async () => {
    const { alice, eve } = await startOffice(store)
    await alice.create("team")
    await alice.register("a")
    await alice.as({ agent: "b" }).send("team", "x")
    await alice.create("c.inbox")
    for (const agent of "abc") {
      expect((await eve.register(agent)).code).toBe("conflict")
      expect((await eve.create(`${agent}.inbox`)).code).toBe("conflict")
      expect((await eve.as({ agent }).send("team", "x")).code).toBe("permission_denied")
      expect((await eve.as({ auto: "create" }).send(`${agent}.inbox`, "x")).owner).toBe("alice")
    }
  })

  it("give no mail to a key that asks for a mailbox which a send made, or which an agent advertises", async () => {
    const { alice, eve } = await startOffice(store)
    for (const address of ["carol.inbox", "drop"]) {
      expect((await alice.as({ auto: "create" }).send(address, "secret")).owner).toBe("alice")
      expect((await eve.create(address)).code).toBe("conflict")
      expect((await eve.register("mole", { mailbox: address })).code).toBe("conflict")
    }
    expect(payloads(await eve.as({ agent: "carol", auto: "inbox" }).fetch())).toEqual([])
    await alice.register("helper", { mailbox: "later" })
    expect((await eve.create("later")).code).toBe("conflict")
    expect((await eve.as({ auto: "create" }).send("later", "x")).owner).toBe("alice")
  })

  it("are distinct for distinct names, whichever keys use them", async () => {
    const { alice, eve } = await startOffice(store)
    const names = ["翻译", "审查", "a-b", "a_b", "a.b", "c", "c++", "c#", "x".repeat(200), "x".repeat(201)]
    const inboxOf = async (agent, index) =>
      (await (index % 3 ? alice : eve).as({ agent, auto: "inbox" }).fetch()).mail_address
    const inboxes = await Promise.all(names.map(inboxOf))
    expect(new Set(inboxes.filter(Boolean)).size).toBe(names.length)
    expect(inboxes).toEqual(expect.arrayContaining(["a.b.inbox", "c.inbox"]))
    expect(await Promise.all(names.map(inboxOf))).toEqual(inboxes)
  })

  it("keep a plain address that the key already has, for one of its names", async () => {
    const { alice, eve } = await startOffice(store)
    await alice.create("agent.inbox")
    await eve.send("agent.inbox", "old")
    expect(payloads(await alice.as({ agent: "翻译" }).fetch())).toEqual(["old"])
    expect(payloads(await alice.as({ agent: "审查", auto: "inbox" }).fetch())).toEqual([])
  })

  it("refuse look-alikes and the names of other kinds of caller", async () => {
    const { app, alice, eve } = await startOffice(store)
    await alice.register("scout")
    for (const name of [
      "Scout",
      " scout",
      "sc out",
      "sc\u200Bout",
      "ｓｃｏｕｔ",
      "sсоut",
      "ALICE",
      "oauth:ada",
      "operator",
      "$mq9",
    ]) {
      expect((await eve.register(name)).code, name).toBe("conflict")
      expect((await eve.as({ agent: name }).fetch()).code, name).toBe("permission_denied")
    }
    expect((await alice.register("SCOUT")).code).toBe("conflict")
    for (const request of [
      { name: "Alice" },
      { name: "k", agents: ["e\u00ADve"] },
      { name: "k", agents: ["oauth:ada"] },
    ])
      await expect(app.createKey(request)).rejects.toThrow(/looks like|reserved/)
  })

  it("go to one key when two race for them, on any replica", async () => {
    const { app, start, alice, eve } = await startOffice(store)
    const isShared = (await store()).settings.store !== undefined
    const rival = callerOf(isShared ? await start() : app, eve.secret)
    for (const name of ["p", "q", "r", "s"]) {
      const [mine, theirs] = await Promise.all([alice.register(name), rival.register(name.toUpperCase())])
      expect([mine.code, theirs.code].filter(Boolean)).toEqual(["conflict"])
      const agent = `${name}2`
      const [fetched, created] = await Promise.all([
        alice.as({ agent, auto: "inbox" }).fetch(),
        rival.create(`${agent}.inbox`),
      ])
      expect(fetched.mail_address === `${agent}.inbox`).not.toBe(created.created === true)
    }
  })

  it("keep a revoked key's mail from a new key of its name, unless it inherits", async () => {
    const { app, key, alice, admin } = await startOffice(store)
    await alice.create("team", { shared: true })
    const use = async (bob, payload) => {
      await bob.send("team", payload, { idempotency_key: "1", message_key: "k" })
      return payloads(await bob.fetch("team", { auto_ack: true }))
    }
    const old = await key("bob")
    await old.as({ auto: "inbox" }).register("bob")
    await use(old, "one")
    await app.revokeKey("bob")
    expect(await alice.discover()).toEqual([])
    expect((await alice.send("bob.inbox", "old")).hint).toContain("no longer works")
    expect(payloads(await (await key("bob", { inherit: true })).call("query_mailbox"))).toEqual(["old"])
    await app.revokeKey("bob")

    const bob = await key("bob")
    const { mail_address } = await alice.send("bob.inbox", "new")
    expect(await bob.fetch()).toMatchObject({ mail_address, messages: [{ payload: "new" }] })
    for (const refused of [await bob.fetch("bob.inbox"), await bob.create("bob.inbox")])
      expect(refused.suggestions[0]).toContain(`Your inbox is ${mail_address}`)
    expect(await use(bob, "two")).toEqual(["one", "two"])
    expect((await bob.register("bob")).mailbox).toBe(mail_address)
    expect(payloads(await admin.fetch("bob.inbox"))).toEqual(["old"])
  })

  it("leave discovery when their key expires, and stay that key's", async () => {
    const { key, alice } = await startOffice(store)
    const brief = await key("brief", { expires: Duration.seconds(1) })
    expect((await brief.register("temp")).registered).toBe(true)
    await expect.poll(alice.discover, { timeout: 5000 }).toEqual([])
    for (const name of ["temp", "brief"]) expect((await alice.register(name)).code).toBe("conflict")
  })

  it("can be transferred and removed by an administrator", async () => {
    const { cli, key, admin, alice, eve } = await startOffice(store)
    await eve.as({ agent: "scout", auto: "inbox" }).register("scout")
    await eve.create("notes")
    for (const name of ["spy", "mole"]) await eve.register(name)
    for (const address of ["scout.inbox", "notes"]) await alice.send(address, "kept")
    const results = await Promise.all([
      cli("agents", "transfer", "scout", "alice"),
      cli("mailboxes", "transfer", "notes", "alice"),
      cli("agents", "delete", "spy"),
      cli("mailboxes", "transfer", "notes", "nobody"),
    ])
    expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 1])
    expect((await admin.call("unregister_agent", { name: "mole" })).unregistered).toBe(true)
    expect(await alice.discover()).toEqual([])
    for (const address of [undefined, "notes"]) {
      expect(payloads(await alice.as({ agent: "scout" }).fetch(address))).toEqual(["kept"])
      expect(payloads(await eve.fetch(address ?? "scout.inbox"))).toBe("permission_denied")
    }
    const carol = await key("carol")
    for (const name of ["spy", "mole"]) expect((await carol.register(name)).registered).toBe(true)
    expect(JSON.parse((await cli("agents", "list", "--json")).stdout)).toContainEqual({
      name: "scout",
      owner: "alice",
      inbox: "scout.inbox",
      registered: false,
    })
  })
})
