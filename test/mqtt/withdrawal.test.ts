import * as fc from "fast-check"
import { connect } from "mqtt"
import { describe, expect, it, onTestFinished } from "vitest"
import { withdrawalAcls } from "../../src/plugins/mqtt/mosquitto/withdrawal.ts"
import { matches } from "../../src/plugins/mqtt/topics.ts"
import { describeWithBroker } from "../support/brokers.ts"
import { rest, rules, users } from "./restSupport.ts"
import { appForTest, device, longWait, mosquittoForTest, publish } from "./support.ts"

const admin = { username: "desk", password: "desk-secret" }
const allow = (topic) => ({ topic, permission: "allow", action: "subscribe" })
const confirmed = "?no_offline_sessions=true"
const deny = (topic) => ({ topic, permission: "deny", action: "subscribe" })

/** A client with a persistent session, which listens from before its CONNACK. */
const session = (url, username, password = "pw", clientId = username) => {
  const login = { username, password, clientId, clean: false, reconnectPeriod: 0 }
  const client = connect(url, { ...login, manualConnect: true, resubscribe: false })
  onTestFinished(() => client.endAsync(true))
  const topics = []
  client.on("message", (topic) => topics.push(topic))
  const open = () =>
    new Promise((resolve, reject) => client.once("connect", resolve).once("error", reject).connect())
  return { client, topics, open }
}

const driver = (app, url, secrets = new Map()) => {
  const expectStatus = async (status, ...request) =>
    expect(await rest(app, ...request)).toMatchObject({ status })
  // Only Mosquitto has anything to warn of.
  const edit = async (...request) => {
    const { status, warning } = await rest(app, ...request)
    expect(status).toBe(204)
    return warning
  }
  return {
    app,
    url,
    addUser: (user_id) => expectStatus(201, "POST", users, { user_id, password: "pw" }),
    deleteUser: (name, query = "") => edit("DELETE", `${users}/${name}${query}`),
    setRules: (username, list, query = "") =>
      edit("PUT", `${rules}/users/${username}${query}`, { username, rules: list }),
    deleteRules: (name) => edit("DELETE", `${rules}/users/${name}`),
    send: async (topic) => expect((await publish(app, { topic, qos: 1 })).isError).toBeFalsy(),
    subscribed: async (name, filters, clientId = name) => {
      const opened = session(url, name, secrets.get(name), clientId)
      await opened.open()
      await opened.client.subscribeAsync(filters, { qos: 1 })
      return opened
    },
  }
}

const onMosquitto = async () => {
  const broker = await mosquittoForTest({ dynamicSecurity: admin })
  const app = await appForTest({ url: broker.url, ...admin })
  await expect.poll(async () => (await rest(app, "GET", users)).status, longWait).toBe(200)
  return { ...driver(app, broker.url), restart: () => broker.start() }
}

/** Keys log in much faster than users, whose passwords are hashed. */
const onEmbedded = async (logins: "keys" | "users") => {
  const app = await appForTest()
  await rest(app, "POST", `${rules}/all`, { rules: [deny("#")] })
  const secrets = new Map()
  const addKey = async (name) =>
    secrets.set(name, (await app.createKey({ name, scopes: ["publish"] })).api_secret)
  return { ...driver(app, app.mqttUrl, secrets), ...(logins === "keys" && { addUser: addKey }) }
}

/** What the user's sessions get of the topics. Its right to `end` is given last, and marks the end. */
const deliveredOf = async (broker, first, name, topics, currentRules) => {
  for (const topic of topics) await broker.send(topic)
  await broker.setRules(name, [...currentRules, allow("end")])
  await first.client.endAsync(true)
  const second = await broker.subscribed(name, ["end"])
  for (const topic of [...topics, "end"]) await broker.send(topic)
  await expect.poll(() => second.topics, longWait).toContain("end")
  return [...new Set([...first.topics, ...second.topics])].filter((topic) => topic !== "end")
}

const replacing = (list) => [list, (broker, name) => broker.setRules(name, list)]
const withdrawals = {
  replaced: replacing([allow("lab/#")]),
  narrowed: replacing([allow("payroll/public/#")]),
  emptied: replacing([]),
  "left for publishing": replacing([{ ...allow("payroll/#"), action: "publish" }]),
  "put behind a deny": replacing([deny("payroll/#"), allow("payroll/#")]),
  deleted: [[], (broker, name) => broker.deleteRules(name)],
  "denied, and then deleted": [
    [],
    async (broker, name) => {
      await broker.setRules(name, [deny("payroll/#"), allow("payroll/#")])
      await broker.deleteRules(name)
    },
  ],
}

const recreateUser = async (broker, name) => {
  await broker.deleteUser(name)
  await broker.addUser(name)
}

const stopsDelivery = (start, ways) =>
  it.for(["connected", "absent"])(
    "stops delivery to a client that is %s",
    { timeout: 60_000 },
    async (state) => {
      const broker = await start()
      for (const [index, [way, [after, withdraw]]] of Object.entries(ways).entries()) {
        const name = `user${index}`
        await broker.addUser(name)
        await broker.setRules(name, [allow("payroll/#")])
        const first = await broker.subscribed(name, ["payroll/#"])
        await broker.send("payroll/before")
        await expect.poll(() => first.topics, longWait).toEqual(["payroll/before"])
        if (state === "absent") {
          await first.client.endAsync()
          await broker.send("payroll/queued")
        }
        await withdraw(broker, name)
        expect(await deliveredOf(broker, first, name, ["payroll/x"], after), way).toEqual(["payroll/before"])
      }
    },
  )

describe("withdrawing a rule on the embedded broker", () => {
  stopsDelivery(() => onEmbedded("keys"), {
    ...withdrawals,
    "put behind a deny of that very filter": replacing([deny("eq payroll/#"), allow("payroll/#")]),
  })
})

describe("deleting a user of the embedded broker", () => {
  stopsDelivery(() => onEmbedded("users"), { deleted: [[allow("payroll/#")], recreateUser] })
})

describeWithBroker("mosquitto", "withdrawing a rule on Mosquitto", () => {
  stopsDelivery(onMosquitto, { ...withdrawals, "deleted with its user": [[], recreateUser] })

  const asOperator = async (url, ...commands) =>
    (await device(url, admin)).publishAsync("$CONTROL/dynamic-security/v1", JSON.stringify({ commands }), {
      qos: 1,
    })
  const denyAll = ["#", "$SYS/#"].map((topic) => ({ topic, permission: "deny" }))
  const acl = (acltype, topic, allowed = true) => ({ acltype, topic, allow: allowed })

  it("keeps what an operator's roles and groups give, to this user and to others", async () => {
    const broker = await onMosquitto()
    await broker.addUser("ann")
    const shared = [
      acl("subscribePattern", "payroll/shared/#"),
      acl("publishClientReceive", "payroll/shared/no", false),
    ]
    await asOperator(
      broker.url,
      { command: "createClient", username: "bob", password: "pw" },
      { command: "createRole", rolename: "shared", acls: shared },
      { command: "createRole", rolename: "reader", acls: [acl("subscribePattern", "payroll/#")] },
      { command: "createRole", rolename: "open", acls: [acl("publishClientReceive", "payroll/x")] },
      { command: "createGroup", groupname: "staff" },
      { command: "addGroupRole", groupname: "staff", rolename: "shared" },
      { command: "addGroupClient", groupname: "staff", username: "ann" },
      { command: "addClientRole", username: "ann", rolename: "open" },
      { command: "addClientRole", username: "bob", rolename: "reader" },
    )
    await broker.setRules("ann", [allow("payroll/#")])
    const [ann, bob] = [
      await broker.subscribed("ann", ["payroll/#"]),
      await broker.subscribed("bob", ["payroll/#"]),
    ]
    // Absent, it keeps its subscription, so the receive ACLs decide.
    await ann.client.endAsync()
    await broker.deleteRules("ann")
    const topics = ["payroll/x", "payroll/shared/no", "payroll/shared/yes"]
    expect(await deliveredOf(broker, ann, "ann", topics, [])).toEqual(["payroll/shared/yes"])
    await expect.poll(() => bob.topics, longWait).toEqual([...topics, ...topics])
    expect((await rest(broker.app, "GET", `${rules}/users/ann`)).body).toEqual({
      username: "ann",
      rules: [allow("end")],
      other_roles: ["open"],
      groups: ["staff"],
      receive_overrides: [{ topic: "payroll/x", permission: "deny" }],
      receive_fallback: [{ topic: "payroll/shared/#", permission: "allow" }, ...denyAll],
    })
  })

  const withUsers = async (filters) => {
    const broker = await onMosquitto()
    for (const [name, filter] of Object.entries(filters)) {
      await broker.addUser(name)
      expect(await broker.setRules(name, [allow(filter)])).toBeUndefined()
    }
    return broker
  }

  it("gives a user who resumes another's session only its own topics", async () => {
    const broker = await withUsers({ ann: "payroll/#", low: "lab/#" })
    await (await broker.subscribed("ann", ["payroll/#"], "pc")).client.endAsync()
    await broker.send("payroll/queued")
    await broker.setRules("ann", [])
    const low = await broker.subscribed("low", ["lab/#"], "pc")
    for (const topic of ["payroll/x", "lab/x"]) await broker.send(topic)
    await expect.poll(() => low.topics, longWait).toEqual(["lab/x"])
  })

  it("gives a new user without rules nothing of a session that it resumes", async () => {
    const broker = await withUsers({ ann: "payroll/#" })
    await broker.addUser("new")
    await (await broker.subscribed("ann", ["payroll/#"], "pc")).client.endAsync()
    await broker.send("payroll/queued")
    await broker.setRules("ann", [])
    const resumed = session(broker.url, "new", "pw", "pc")
    expect(await resumed.open()).toMatchObject({ sessionPresent: true })
    expect(await deliveredOf(broker, resumed, "new", ["payroll/x"], [])).toEqual([])
  })

  it("keeps an operator's user out of a session that is ended", async () => {
    const broker = await withUsers({ ann: "payroll/#" })
    await asOperator(broker.url, { command: "createClient", username: "guest", password: "pw" })
    await (await broker.subscribed("ann", ["payroll/#"], "pc")).client.endAsync()
    await broker.setRules("ann", [], "?end_sessions=pc")
    expect(await session(broker.url, "guest", "pw", "pc").open()).toMatchObject({ sessionPresent: false })
  })

  it("lets a later role or group grant what was withdrawn, across a restart too", async () => {
    const broker = await withUsers({ ann: "hr/#", bob: "hr/#", cy: "hr/#" })
    for (const name of ["ann", "bob", "cy"]) await broker.deleteRules(name)
    const subscribe = acl("subscribePattern", "hr/#")
    await asOperator(
      broker.url,
      { command: "createRole", rolename: "hr", acls: [subscribe, acl("publishClientReceive", "hr/#")] },
      { command: "createRole", rolename: "bare", acls: [subscribe] },
      { command: "createGroup", groupname: "staff" },
      { command: "addGroupRole", groupname: "staff", rolename: "hr" },
      { command: "addClientRole", username: "ann", rolename: "hr" },
      { command: "addGroupClient", groupname: "staff", username: "bob" },
      { command: "addClientRole", username: "cy", rolename: "bare" },
    )
    // A role that allows only subscribing meets the fallback, which shows, until the rules are put again.
    expect((await rest(broker.app, "GET", `${rules}/users/cy`)).body.receive_fallback).toEqual(denyAll)
    await broker.setRules("cy", [])
    await broker.restart()
    const readers = await Promise.all(["ann", "bob", "cy"].map((name) => broker.subscribed(name, ["hr/#"])))
    await (await device(broker.url, admin)).publishAsync("hr/x", "", { qos: 1 })
    await expect
      .poll(() => readers.map(({ topics }) => topics), longWait)
      .toEqual([["hr/x"], ["hr/x"], ["hr/x"]])
  })

  const put = (list) => ["PUT", `${rules}/users/old`, { username: "old", rules: list }]

  describe.for([
    ["replacing the rules", ...put([allow("lab/#")])],
    ["a deny rule", ...put([deny("jobs/#"), allow("#")])],
    ["deleting the rules", "DELETE", `${rules}/users/old`],
    ["deleting the user", "DELETE", `${users}/old`],
  ])("%s", ([, method, path, body]) => {
    const topics = ["jobs/a", "jobs/b", "jobs/c", "jobs/d"]
    const shareGroup = async () => {
      const broker = await withUsers({ old: "#", worker: "#" })
      return {
        broker,
        old: await broker.subscribed("old", ["$share/g/jobs/#"]),
        worker: await broker.subscribed("worker", ["$share/g/jobs/#"]),
        withdraw: (query = "") => rest(broker.app, method, path + query, body),
      }
    }

    it("takes a connected client out of its share group", async () => {
      const { broker, worker, withdraw } = await shareGroup()
      expect(await withdraw(confirmed)).toMatchObject({ status: 204 })
      for (const topic of topics) await broker.send(topic)
      await expect.poll(() => worker.topics, longWait).toEqual(topics)
    })

    it("is refused while an absent client may be in a share group, which loses nothing", async () => {
      const { broker, old, worker, withdraw } = await shareGroup()
      await old.client.endAsync()
      expect(await withdraw()).toMatchObject({ status: 409, text: expect.stringContaining("end_sessions") })
      expect(await withdraw("?end_sessions=odl")).toMatchObject({ status: 404 })
      for (const topic of topics) await broker.send(topic)
      const back = session(broker.url, "old")
      await back.open()
      await expect.poll(() => [...back.topics, ...worker.topics].toSorted(), longWait).toEqual(topics)
    })

    it("ends the named sessions, so the group gets every message", async () => {
      const { broker, old, worker, withdraw } = await shareGroup()
      await old.client.endAsync()
      await (await broker.subscribed("old", ["$share/g/jobs/#"], "spare")).client.endAsync()
      expect(await withdraw("?end_sessions=old&end_sessions=spare")).toMatchObject({ status: 204 })
      for (const topic of topics) await broker.send(topic)
      await expect.poll(() => worker.topics, longWait).toEqual(topics)
    })
  })

  it("refuses a withdrawal for just the rules under which Mosquitto admits a client to a group", async () => {
    const broker = await withUsers({ old: "jobs/#" })
    const admits = { "jobs/#": false, "+/x": false, "+/+/jobs/#": true, "+/#": true, "#": true }
    for (const [filter, isAdmitted] of Object.entries(admits)) {
      await broker.setRules("old", [allow(filter)], confirmed)
      const client = await device(broker.url, { username: "old", password: "pw" })
      const joined = await client.subscribeAsync("$share/g/jobs/x").then(Boolean, () => false)
      const { status } = await rest(broker.app, ...put([]))
      expect({ joined, status }, filter).toEqual({ joined: isAdmitted, status: isAdmitted ? 409 : 204 })
    }
  })

  it("lets a group's member have changes that take none of the group's topics", async () => {
    const broker = await withUsers({ old: "jobs/#" })
    await asOperator(
      broker.url,
      { command: "createRole", rolename: "member", acls: [acl("subscribePattern", "$share/g/jobs/#")] },
      { command: "addClientRole", username: "old", rolename: "member" },
      { command: "setClientId", username: "old", clientid: "pc" },
    )
    const member = [allow("jobs/own/a"), deny("jobs/own/#"), allow("jobs/#")]
    await broker.setRules("old", member, confirmed)
    for (const list of [[...member, allow("lab/#")], [deny("lab/#"), ...member], member])
      await broker.setRules("old", list)
    expect(await rest(broker.app, ...put(member.slice(1)))).toMatchObject({
      status: 409,
      body: { message: expect.stringContaining('client id "pc"') },
    })
  })

  it("delivers to an absent client's subscription again once the rule is back", async () => {
    const broker = await onMosquitto()
    await broker.addUser("ann")
    await broker.setRules("ann", [allow("payroll/#")])
    const ann = await broker.subscribed("ann", ["payroll/#"])
    await ann.client.endAsync()
    await broker.setRules("ann", [])
    await broker.setRules("ann", [allow("payroll/#")])
    expect(await deliveredOf(broker, ann, "ann", ["payroll/x"], [allow("payroll/#")])).toEqual(["payroll/x"])
  })

  it.for([[[]], [[deny("#"), allow("#")]]])("takes $SYS away along with #", async ([after]) => {
    const broker = await onMosquitto()
    await broker.addUser("ann")
    await broker.setRules("ann", [allow("#")])
    const ann = await broker.subscribed("ann", ["$SYS/broker/version"])
    await expect.poll(() => ann.topics, longWait).toContain("$SYS/broker/version")
    await broker.setRules("ann", after, confirmed)
    const receiving = (await rest(broker.app, "GET", `${rules}/users/ann`)).body.rules
    expect(receiving).toEqual(after)
    // With the right to subscribe back, only the receive ACLs stand between the user and the retained version.
    await asOperator(
      broker.url,
      {
        command: "createRole",
        rolename: "top",
        acls: [acl("subscribePattern", "#"), acl("publishClientReceive", "end")],
      },
      { command: "addClientRole", username: "ann", rolename: "top", priority: 2000 },
    )
    const again = await broker.subscribed("ann", ["$SYS/broker/version", "end"])
    await broker.send("end")
    await expect.poll(() => again.topics, longWait).toEqual(["end"])
  })
})

it("a withdrawal's ACLs deliver just what the user's other ACLs let it subscribe to and receive", () => {
  const filter = fc.constantFrom("#", "a/#", "a/+", "+/b", "a/b", "b/#", "a")
  const acl = fc.oneof(
    fc.record({ acltype: fc.constant("subscribePattern"), topic: filter, allow: fc.constant(true) }),
    fc.record({ acltype: fc.constant("publishClientReceive"), topic: filter, allow: fc.boolean() }),
  )
  const defaults = fc.subarray(["subscribe", "publishClientReceive"]).map((types) => new Set(types))
  const topic = fc.constantFrom("a", "b", "a/a", "a/b", "b/b", "a/b/c")
  const decide = (acls, type, name) =>
    acls.find((one) => one.acltype === type && matches(one.topic, name))?.allow
  fc.assert(
    fc.property(
      fc.uniqueArray(filter),
      fc.array(acl),
      defaults,
      topic,
      (withdrawn, others, byDefault, name) => {
        const receives = (acls) =>
          decide(acls, "publishClientReceive", name) ?? byDefault.has("publishClientReceive")
        const ours = withdrawalAcls(withdrawn, others, byDefault).toSorted((a, b) => b.priority - a.priority)
        const subscribes = byDefault.has("subscribe") || decide(others, "subscribePattern", name) === true
        const isWithdrawn = withdrawn.some((one) => matches(one, name))
        expect(receives([...ours, ...others])).toBe(receives(others) && (subscribes || !isWithdrawn))
      },
    ),
    { seed: 1, numRuns: 2000 },
  )
})
