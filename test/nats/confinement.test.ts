import { Kvm } from "@nats-io/kv"
import { afterAll, beforeAll, expect, it, vi } from "vitest"
import { errorOf } from "../support/app.ts"
import { describeWithBroker } from "../support/brokers.ts"
import { lagSourceOf } from "../support/lag.ts"
import { startScene } from "./support.ts"

// Every name and payload of the other team holds this word.
const outside = /payroll/i
const patterns = ["orders.>", "events.orders.*", "$KV.orders.>", "$KV.config.orders.*"]

const stage = async ({ manager, client }) => {
  const streams = [
    { name: "ORDERS", subjects: ["orders.new.>"] },
    { name: "PAYROLL", subjects: ["payroll.>"] },
    { name: "EVENTS", subjects: ["events.>"] },
    { name: "NARROWED", subjects: ["orders.old", "old.payroll"] },
    { name: "ORDERS_COPY", mirror: { name: "ORDERS" } },
    { name: "PAYROLL_COPY", mirror: { name: "PAYROLL" } },
    { name: "PAYROLL_EVENTS", sources: [{ name: "EVENTS", filter_subject: "events.payroll.>" }] },
    { name: "PAYROLL_FAR", mirror: { name: "ORDERS", external: { api: "$JS.far.API" } } },
    { name: "BOTH", sources: [{ name: "ORDERS" }, { name: "PAYROLL" }] },
    {
      name: "IMPORTS",
      sources: [{ name: "PAYROLL", subject_transforms: [{ src: "payroll.gift", dest: "orders.gift" }] }],
    },
    { name: "PAYROLL_IN", subjects: ["orders.bonus"], subject_transform: { src: ">", dest: "in.payroll.>" } },
  ]
  for (const config of streams) await manager.streams.add(config)
  const subjects = ["orders.new.a", "payroll.a", "events.payroll.a", "events.orders.a", "events.payroll.b"]
  for (const subject of [...subjects, "events.orders.b", "events.payroll.c", "orders.old", "old.payroll"])
    await manager.jetstream().publish(subject, `for ${subject}`)
  await manager.jetstream().publish("payroll.gift", "a gift")
  await manager.streams.update("NARROWED", { subjects: ["orders.old"] })
  for (const [stream, durable_name, ...filter_subjects] of [
    ["ORDERS", "shipping"],
    ["PAYROLL", "payroll"],
    ["EVENTS", "mine", "events.orders.*"],
    ["EVENTS", "payroll-all"],
    ["EVENTS", "payroll-mixed", "events.orders.a", "events.payroll.a"],
  ]) {
    const filters = filter_subjects.length > 0 && { filter_subjects }
    await manager.consumers.add(stream, { durable_name, ack_policy: "explicit", ...filters })
  }
  for (const [bucket, ...keys] of [
    ["orders", "a"],
    ["payroll", "a"],
    ["config", "orders.a", "payroll.a"],
  ]) {
    const kv = await new Kvm(client).create(bucket)
    for (const key of keys) await kv.put(key, `${bucket} ${key}`)
  }
  await vi.waitUntil(
    async () =>
      (await manager.streams.info("BOTH")).state.messages === 3 &&
      (await manager.streams.info("IMPORTS")).state.messages === 1,
    { timeout: 20_000 },
  )
}

describeWithBroker("nats", "a key confined to some NATS subjects", () => {
  let scene, secret
  const call = (name, args) => scene.app.callTool(`nats_${name}`, args, { secret })
  const ok = async (name, args) => {
    const result = await call(name, args)
    expect(result.isError, result.content[0].text).toBeUndefined()
    expect(JSON.stringify(result)).not.toMatch(outside)
    return result.structuredContent
  }
  const codeOf = async (name, args) => errorOf(await call(name, args)).code

  beforeAll(async () => {
    scene = await startScene({ sameStore: true })
    await stage(scene)
    const allow = patterns.map((pattern) => `nats:${pattern}`)
    secret = (await scene.app.createKey({ name: "orders", role: "administrator", allow })).api_secret
  })
  afterAll(() => scene.stop())

  it("pages through its own streams, whatever others have just cached", async () => {
    expect((await scene.ok("list_streams")).total_count).toBe(14)
    const first = await ok("list_streams", { limit: 4 })
    const second = await ok("list_streams", { limit: 4, cursor: first.next_cursor })
    expect([first.total_count, second.has_more]).toEqual([8, false])
    expect([...first.items, ...second.items].map(({ name, messages }) => `${name} ${messages}`)).toEqual([
      "BOTH 1",
      "EVENTS 2",
      "IMPORTS 1",
      "KV_config 1",
      "KV_orders 1",
      "NARROWED 1",
      "ORDERS 1",
      "ORDERS_COPY 1",
    ])
    for (const stream of ["ORDERS", "ORDERS_COPY"])
      expect(await ok("describe_stream", { stream })).toEqual(await scene.ok("describe_stream", { stream }))
  })

  it("gets its part of a shared stream", async () => {
    const stream = "EVENTS"
    expect(await ok("describe_stream", { stream })).toMatchObject({
      subjects: ["events.orders.*"],
      messages: 2,
      bytes: null,
      subject_count: 2,
      consumer_count: 1,
      last_seq: 4,
    })
    expect((await ok("describe_stream", { stream: "BOTH" })).sources).toEqual(["ORDERS"])
    const first = await ok("read_messages", { stream, limit: 1 })
    const rest = await ok("read_messages", { stream, from_seq: first.next_seq })
    expect([...first.messages, ...rest.messages].map(({ seq }) => seq)).toEqual([2, 4])
    expect(rest.next_seq).toBeNull()
    expect((await ok("read_messages", { stream: "IMPORTS" })).messages[0].payload).toBe("a gift")
    expect((await ok("list_consumers", { stream })).items).toMatchObject([{ name: "mine", pending: 2 }])
    const target = { stream, consumer: "mine" }
    const [, report] = await Promise.all([
      scene.ok("diagnose_consumer_lag", target),
      ok("diagnose_consumer_lag", target),
    ])
    expect(JSON.stringify(report)).toContain("nobody_pulling")
  })

  it("reads its own buckets and keys", async () => {
    expect((await ok("kv_read")).names.items).toEqual(["config", "orders"])
    expect((await ok("kv_read", { bucket: "config" })).names).toMatchObject({
      items: ["orders.a"],
      total_count: 1,
    })
    expect((await ok("kv_read", { bucket: "orders" })).names.items).toEqual(["a"])
    expect((await ok("kv_read", { bucket: "config", key: "orders.a" })).entry.payload).toBe("config orders.a")
  })

  it("can't tell others' names from missing ones", async () => {
    for (const [name, argsOf, existing] of [
      ...["describe_stream", "list_consumers", "read_messages"].map((tool) => [
        tool,
        (stream) => ({ stream }),
        "PAYROLL",
      ]),
      ["read_messages", (stream) => ({ stream }), "KV_payroll"],
      ["read_messages", (subject) => ({ stream: "EVENTS", subject }), "events.payroll.a"],
      ["diagnose_consumer_lag", (stream) => ({ stream, consumer: "payroll" }), "PAYROLL"],
      ["diagnose_consumer_lag", (consumer) => ({ stream: "EVENTS", consumer }), "payroll-all"],
      ["diagnose_consumer_lag", (consumer) => ({ stream: "EVENTS", consumer }), "payroll-mixed"],
      ["kv_read", (bucket) => ({ bucket }), "payroll"],
      ["kv_read", (key) => ({ bucket: "config", key }), "payroll.a"],
      ...["publish", "request", "subscribe_collect"].map((tool) => [
        tool,
        (subject) => ({ subject }),
        "payroll.a",
      ]),
    ]) {
      const errorFor = async (value) => {
        const { code, message, suggestions } = errorOf(await call(name, argsOf(value)))
        return JSON.stringify([code, message, suggestions]).replaceAll(value, "NAME")
      }
      const error = await errorFor(existing)
      expect(error).toBe(await errorFor(`${existing}x`))
      expect(error).not.toMatch(outside)
    }
  })

  it("gets nothing of others' from any tool, on any stream", async () => {
    const isNats = (name) => name.startsWith("nats_")
    const { tools } = (await scene.app.rpc("tools/list", {}, { secret })).result
    const own = tools.filter(({ name }) => isNats(name))
    expect(own.map(({ name }) => name)).toEqual((await scene.app.toolNames()).filter(isNats))
    const streams = (await scene.ok("list_streams")).items.map(({ name }) => name)
    const succeeded = Object.fromEntries(own.map(({ name }) => [name, []]))
    const consumers = { ORDERS: "shipping", EVENTS: "mine", PAYROLL: "payroll" }
    for (const stream of streams) {
      const values = { stream, consumer: consumers[stream] ?? "any", bucket: stream.replace("KV_", "") }
      for (const { name, inputSchema } of own) {
        const subject = inputSchema.required?.includes("subject") && { subject: "payroll.a" }
        const args = Object.fromEntries(
          Object.entries({ ...values, ...subject }).filter(([key]) => key in inputSchema.properties),
        )
        const result = await scene.app.callTool(name, args, { secret })
        const { isError, content } = result
        const isBucket = name === "nats_read_messages" && /^KV_(config|orders)$/.test(stream)
        if (isError)
          expect(errorOf(result).code, `${name} ${stream}`).toBe(
            subject ? "permission_denied" : isBucket ? "invalid_arguments" : "not_found",
          )
        else succeeded[name].push(stream)
        // An error repeats the name that it was given.
        const text = isError
          ? content[0].text.replace(stream, "").replace(values.bucket, "").replace("payroll.a", "")
          : content[0].text
        expect(text, `${name} ${stream}`).not.toMatch(outside)
      }
    }
    const visible = [
      "BOTH",
      "EVENTS",
      "IMPORTS",
      "KV_config",
      "KV_orders",
      "NARROWED",
      "ORDERS",
      "ORDERS_COPY",
    ]
    expect(succeeded).toEqual({
      nats_list_streams: streams,
      nats_describe_stream: visible,
      nats_list_consumers: visible,
      nats_read_messages: visible.filter((stream) => !stream.startsWith("KV_")),
      nats_diagnose_consumer_lag: ["EVENTS", "ORDERS"],
      nats_kv_read: ["KV_config", "KV_orders"],
      nats_publish: [],
      nats_request: [],
      nats_subscribe_collect: [],
    })
  })

  it("sees only its own consumers in the lag source", async () => {
    const source = await lagSourceOf(scene.app, "nats")
    const caller = { allow: new Map([["nats", patterns]]) }
    const shown = []
    for (const consumer of (await source.list()).value)
      if ((await scene.app.run(source.visibleAmong(caller, [consumer]))).length > 0) shown.push(consumer.name)
    expect(shown).toEqual(["mine", "shipping"])
  })

  it("publishes, requests and collects on its own subjects", async () => {
    const once = { subject: "orders.new.b", headers: { "Nats-Msg-Id": "1" } }
    expect(await ok("publish", once)).toEqual({ stored: true, stream: "ORDERS", seq: 2, duplicate: false })
    expect(await ok("publish", { subject: "orders.bonus" })).toEqual({ stored: true })
    scene.client.subscribe("orders.ask", { callback: (_, message) => message.respond("yes") })
    await scene.client.flush()
    expect((await ok("request", { subject: "orders.ask" })).payload).toBe("yes")

    const client = await scene.app.connect({ secret })
    const onprogress = ({ progress }) =>
      progress === 0 &&
      ["live.payroll", "orders.live"].map((subject) => scene.client.publish(subject, subject))
    const collect = { name: "nats_subscribe_collect", arguments: { subject: "orders.*", max_messages: 1 } }
    const { structuredContent } = await client.callTool(collect, undefined, { onprogress })
    expect(structuredContent.messages).toMatchObject([{ payload: "orders.live" }])
  })

  it("can't act on a shared stream through headers, or reach the API", async () => {
    const subject = "events.orders.c"
    for (const tool of ["publish", "request"]) {
      for (const header of [
        "Nats-Msg-Id",
        "Nats-Expected-Last-Msg-Id",
        "Nats-Expected-Last-Subject-Sequence-Subject",
      ])
        expect(await codeOf(tool, { subject, headers: { [header]: "1" } })).toBe("permission_denied")
      expect(await codeOf(tool, { subject, headers: { "Nats-Rollup": "all" } })).toBe("invalid_arguments")
      expect(await codeOf(tool, { subject: "$JS.API.STREAM.NAMES" })).toBe("invalid_arguments")
    }
    expect(await codeOf("request", { subject: "orders.bonus" })).toBe("permission_denied")
    const headers = { "Nats-Expected-Last-Subject-Sequence": "0" }
    expect(await ok("publish", { subject, headers })).toMatchObject({ stream: "EVENTS", seq: 6 })
  })

  it("is not told of others' messages in a narrowed stream of many subjects", async () => {
    const { client, manager } = scene
    await manager.streams.add({
      name: "WIDE",
      subjects: ["orders.wide.*", "wide.payroll"],
      storage: "memory",
    })
    for (let n = 0; n < 10_001; n++) client.publish(`orders.wide.${n}`)
    await manager.jetstream().publish("wide.payroll")
    await manager.streams.update("WIDE", { subjects: ["orders.wide.*"] })
    expect(await ok("describe_stream", { stream: "WIDE" })).toMatchObject({ messages: 10_001, bytes: null })
    await manager.streams.delete("WIDE")
  })

  it("is told that the counts of a stream too large to search are withheld, and sees only its own consumers", async () => {
    const { client, manager } = scene
    const stream = "HUGE"
    await manager.streams.add({
      name: stream,
      subjects: ["orders.huge.*", "huge.payroll"],
      storage: "memory",
    })
    for (let n = 0; n < 100_000; n++) {
      if (n % 5000 === 0) await manager.jetstream().publish(`orders.huge.${n}`)
      else client.publish(`orders.huge.${n}`)
    }
    await manager.jetstream().publish("huge.payroll")
    await manager.consumers.add(stream, { durable_name: "payroll", ack_policy: "explicit" })
    await manager.consumers.add(stream, {
      durable_name: "mine",
      ack_policy: "explicit",
      filter_subject: "orders.huge.1",
    })
    await manager.streams.update(stream, { subjects: ["orders.huge.*"] })

    const why = expect.stringContaining("over 100,000 subjects")
    const counts = { messages: null, bytes: null, consumer_count: null, withheld: why }
    expect(await ok("describe_stream", { stream })).toMatchObject({
      ...counts,
      subject_count: null,
      last_seq: 100_000,
    })
    await vi.waitFor(
      async () => expect((await ok("list_streams", { filter: stream })).items).toMatchObject([counts]),
      10_000,
    )
    for (const args of [{ stream }, { filter: stream }])
      expect(await ok("list_consumers", args)).toMatchObject({ items: [{ name: "mine" }], warning: why })
    const refusal = errorOf(await call("diagnose_consumer_lag", { stream, consumer: "payroll" }))
    expect(refusal).toMatchObject({ code: "not_found", suggestions: [why] })
    expect(JSON.stringify(await ok("diagnose_consumer_lag", { stream, consumer: "mine" }))).not.toContain(
      "100001",
    )
    await manager.streams.delete(stream)
  })
})
