// What a fixture holds, written through the public interfaces alone.
import { connectAsync } from "mqtt"
import { rules, users } from "../mqtt/restSupport.ts"
import { api, call } from "./answers.ts"

const day = 86_400
export const binary = Buffer.from([0, 255, 254, 10, 128])

const keyOptions = {
  viewer: [],
  alice: ["--scopes", "mailbox,publish"],
  bob: ["--scopes", "mailbox"],
  reader: ["--role", "viewer", "--scopes", "mailbox,manage"],
  deputy: ["--role", "administrator"],
  postmaster: ["--role", "administrator", "--scopes", "mailbox"],
  confined: ["--scopes", "rocketmq:read,rocketmq:messages", "--clusters", "near"],
  rotated: ["--scopes", "monitoring"],
  revoked: ["--scopes", "monitoring"],
}

/** Gives the keys that work, by name, and the secrets that must not. */
export const writeKeys = async (cli) => {
  const keys = {}
  for (const [name, options] of Object.entries(keyOptions))
    keys[name] = JSON.parse(await cli("keys", "create", name, "--json", ...options))
  const { revoked, ...working } = keys
  await cli("keys", "revoke", "revoked")
  const rotated = JSON.parse(await cli("keys", "rotate", "rotated", "--json"))
  return { keys: { ...working, rotated }, deadSecrets: [revoked.api_secret, keys.rotated.api_secret] }
}

export const writeSessions = async (service) => {
  const [live, ended] = [await service.openSession(), await service.openSession()]
  await service.endSession(ended)
  return { live, ended }
}

/** Alice's own mailbox, where her group has acknowledged message 2, holds 1, and has yet to see the rest. */
const writePrivateMailbox = async (alice, bob) => {
  const mail_address = "alice.inbox"
  await alice("create_mailbox", { name: mail_address, desc: "Alice's mail" })
  for (const message of [
    { payload: "héllo ✉", tags: ["greeting", "first"], idempotency_key: "once" },
    { payload: "leased", priority: "urgent" },
    { payload: "acked", priority: "critical" },
    { payload: binary.toString("base64"), payload_encoding: "base64" },
    { payload: "replaced", message_key: "status" },
    { payload: "current", message_key: "status" },
    { payload: "delayed", delay: 7 * day },
    { payload: "expiring", ttl: 7 * day },
  ])
    await bob("send_message", { mail_address, ...message })
  await alice("fetch_messages", { mail_address, max_messages: 2, lease_seconds: day })
  await alice("ack_message", { mail_address, msg_id: 2 })
  await bob("send_message", { mail_address, payload: "late but urgent", priority: "urgent" })
}

/** A work queue of four tasks: `workers` has finished one and holds one, and `latecomers` skipped them all. */
const writeSharedMailbox = async (alice, bob) => {
  const mail_address = "team.tasks"
  await alice("create_mailbox", { name: mail_address, shared: true })
  for (const n of [0, 1, 2, 3]) await alice("send_message", { mail_address, payload: `task ${n}` })
  const workers = { mail_address, group_name: "workers" }
  await bob("fetch_messages", { ...workers, max_messages: 2, lease_seconds: day })
  await bob("ack_message", { ...workers, msg_id: 1 })
  await bob("fetch_messages", { mail_address, group_name: "latecomers", reset_to: "latest" })
}

export const writeMail = async (service, keys) => {
  const as = (name, query) => (tool, args) =>
    call(service, tool, args, { secret: keys[name].api_secret, query })
  const [alice, bob] = [as("alice"), as("bob", "?agent=scout")]
  await writePrivateMailbox(alice, bob)
  await writeSharedMailbox(alice, bob)
  await alice("create_mailbox", { name: "short.lived", ttl: 7 * day })

  const card = {
    name: "translator",
    description: "Translates contracts",
    skills: [{ name: "French", tags: ["legal"] }],
  }
  await alice("register_agent", { name: "translator", payload: JSON.stringify(card), mailbox: "alice.inbox" })
  await bob("register_agent", { name: "scout", payload: "Finds things", tags: ["search"] })
  await bob("register_agent", { name: "gone", payload: "Has left" })
  await bob("unregister_agent", { name: "gone" })
  // A refusal and a read, for the audit log.
  await service.callTool("query_mailbox", { mail_address: "alice.inbox" }, { secret: keys.bob.api_secret })
  await alice("query_mailbox", { mail_address: "alice.inbox" })
}

export const ann = { username: "ann", password: "ann's password" }
export const root = { username: "root", password: "root's password" }

export const writeEmbeddedBroker = async (service) => {
  const post = (path, body) => api(service, "POST", path, body)
  const rule = (permission, topic) => ({ permission, topic, action: "all" })
  await post(users, { user_id: ann.username, password: ann.password })
  await post(users, { user_id: root.username, password: root.password, is_superuser: true })
  await post("/banned", { as: "clientid", who: "flooder", reason: "floods" })
  await post("/banned", { as: "clientid_re", who: "^bot-\\d+$" })
  await post(`${rules}/all`, { rules: [rule("deny", "vault/#")] })
  await post(`${rules}/users`, [{ username: ann.username, rules: [rule("allow", "vault/ann")] }])
  await post(`${rules}/clients`, [{ clientid: "kiosk", rules: [rule("deny", "lab/#")] }])

  const device = await connectAsync(service.mqttUrl, { ...ann, clientId: "sensor", reconnectPeriod: 0 })
  await device.publishAsync("lab/door", "open", { qos: 1, retain: true })
  await device.publishAsync("lab/raw", binary, { qos: 2, retain: true })
  await device.endAsync()
}
