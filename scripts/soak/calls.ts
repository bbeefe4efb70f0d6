// The mix of calls, and the record of what the service confirmed.
import type { Client, Interruption } from "./client.ts"

type Step = (serial: number, interruption?: Interruption) => Promise<unknown>

const mailboxes = ["soak.a", "soak.b", "soak.c"]

export async function prepareCalls(client: Client, isResponderUp: () => Promise<boolean>) {
  const confirmed = { mail: new Set<string>(), mqtt: new Set<string>(), nats: new Set<string>() }
  const fetched = new Set<string>()
  const addresses: Array<string> = []
  for (const name of mailboxes) {
    const created = await client.call<{ mail_address: string }>("create_mailbox", { name })
    if (created === undefined) throw new Error(`Could not create the mailbox ${name}`)
    addresses.push(created.mail_address)
  }
  const addressOf = (serial: number) => addresses[serial % addresses.length]

  const plain =
    (name: string, args: object): Step =>
    (_, interruption) =>
      client.call(name, args, interruption)

  const sending =
    (name: string, record: Set<string>, argsOf: (payload: string, serial: number) => object): Step =>
    async (serial, interruption) => {
      const payload = `message ${serial}`
      if (await client.call(name, argsOf(payload, serial), interruption)) record.add(payload)
    }

  const receive: Step = async (serial, interruption) => {
    const mail_address = addressOf(serial)
    const reply = await client.call<{ messages: ReadonlyArray<{ msg_id: number; payload: string }> }>(
      "fetch_messages",
      { mail_address, wait_seconds: 1, lease_seconds: 3 },
      interruption,
    )
    if (reply === undefined || reply.messages.length === 0) return
    for (const { payload } of reply.messages) fetched.add(payload)
    await client.call("ack_message", { mail_address, msg_ids: reply.messages.map(({ msg_id }) => msg_id) })
  }

  const topic = { cluster: "main", topic: "orders" }
  const group = { ...topic, consumer_group: "billing" }
  const send = sending("send_message", confirmed.mail, (payload, serial) => ({
    mail_address: addressOf(serial),
    payload,
  }))
  const publish = sending("post_api_v5_publish", confirmed.mqtt, (payload) => ({
    body: { topic: "soak/events", payload, qos: 1 },
  }))
  const request = plain("nats_request", { subject: "echo", payload: "ping", timeout_seconds: 1 })
  const steps: ReadonlyArray<Step> = [
    send,
    send,
    receive,
    receive,
    publish,
    publish,
    plain("subscribe_collect", { topic_filter: "soak/#", qos: 1, max_messages: 3, timeout_seconds: 1 }),
    plain("rocketmq_describe_topic", topic),
    plain("rocketmq_get_consumer_lag", group),
    plain("rocketmq_find_messages", { ...topic, key: "order" }),
    plain("rocketmq_diagnose_consumer_lag", group),
    sending("nats_publish", confirmed.nats, (payload) => ({ subject: "soak.events", payload })),
    async (serial, interruption) => (await isResponderUp()) && request(serial, interruption),
    plain("nats_subscribe_collect", { subject: "soak.>", timeout_seconds: 1 }),
    plain("nats_read_messages", { stream: "SOAK" }),
  ]
  return { steps, confirmed, fetched, receiveAll: () => Promise.all(addresses.map((_, n) => receive(n))) }
}
