// The stores that the mailbox suites run on, and a way to drive `Mailboxes` over any of them.
import { randomBytes } from "node:crypto"
import { rmSync } from "node:fs"
import { Clock, Effect, FiberDiagnostics, Layer, ManagedRuntime, Schema, Supervisor } from "effect"
import { TestClock } from "effect/testing"
import { describe, onTestFinished, vi } from "vitest"
import { Settings } from "../../src/config/Settings.ts"
import { Actors } from "../../src/plugins/mailbox/Actors.ts"
import { Mailboxes } from "../../src/plugins/mailbox/Mailboxes.ts"
import { Ack, Create, Delete, Fetch, Query, Send } from "../../src/plugins/mailbox/protocol.ts"
import { MailStore } from "../../src/plugins/mailbox/store/MailStore.ts"
import { inJetStream, inSqlite } from "../../src/store/layer.ts"
import { settingsFor, tempFolder } from "../support/app.ts"
import { describeWithBroker, sharedBroker } from "../support/brokers.ts"

const sqlite = {
  name: "SQLite",
  open: async () => {
    const folder = tempFolder()
    const settings = Layer.succeed(Settings, settingsFor({ data_dir: folder }))
    return {
      layer: Layer.provide(inSqlite, settings),
      remove: async () => rmSync(folder, { recursive: true, force: true }),
    }
  },
}

const jetStream = {
  name: "JetStream",
  open: async () => {
    const { url } = await sharedBroker("jetStream")
    const store = { url, namespace: `test${randomBytes(6).toString("hex")}` }
    const settings = Layer.succeed(Settings, settingsFor({ data_dir: "unused", store }))
    return { layer: Layer.provide(inJetStream, settings), remove: async () => {} }
  },
}

/** A suite for each store. `open` makes empty storage, and each build of its `layer` is one more replica on it. */
export const describeWithStores = (title, body) => {
  describe(`${title} on SQLite`, () => body(sqlite))
  describeWithBroker("nats", `${title} on JetStream`, () => body(jetStream))
}

/** Where the test clock starts, in Unix seconds. */
export const epoch = 2_000_000_000

export const requester = (key, more = {}) => ({
  key,
  agent: key,
  administrator: false,
  stopping: Effect.never,
  ifUndelivered: () => {},
  ...more,
})
export const alice = requester("alice")
export const bob = requester("bob")

export const text = (message) => Buffer.from(message.payload).toString()
export const texts = (reply) => reply.messages.map(text)
export const ids = (reply) => reply.messages.map((message) => message.msg_id)
export const counts = ({ waiting, in_flight, set_aside }) => [waiting, in_flight, set_aside]
export const eventually = (check) => vi.waitFor(check, { timeout: 10_000, interval: 2 })
export const failure = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`expected a failure, got ${JSON.stringify(value)}`)),
    (error) => error,
  )

const commands = { create: Create, send: Send, fetch: Fetch, ack: Ack, query: Query, delete: Delete }

/** Commands go to the mailbox "box" as alice, unless they say otherwise. */
const startReplica = async (storeLayer, beneath, wrap) => {
  const fibers = FiberDiagnostics.makeUnsafe()
  const runtime = ManagedRuntime.make(
    Mailboxes.layer.pipe(
      Layer.provideMerge(Actors.layer),
      Layer.provideMerge(Layer.effect(MailStore, MailStore.useSync(wrap))),
      Layer.provide(storeLayer),
      Layer.provideMerge(Layer.merge(beneath, Supervisor.layer(fibers))),
    ),
  )
  const [mailboxes, actors, store] = await runtime.runPromise(Effect.all([Mailboxes, Actors, MailStore]))
  const command = (tag, input, who = alice) => {
    const given = Object.fromEntries(Object.entries(input).filter(([, value]) => value !== undefined))
    return mailboxes[tag](Schema.decodeUnknownSync(commands[tag].payloadSchema)(given), who)
  }
  const run = async (tag, input, who) => runtime.runPromise(command(tag, input, who))
  const mail_address = "box"
  return {
    runtime,
    actors,
    store,
    create: (input, who) => run("create", { name: mail_address, ...input }, who),
    send: (payload, input, who) =>
      run("send", { mail_address, payload: Buffer.from(payload), ...input }, who),
    fetch: (input, who) => run("fetch", { mail_address, ...input }, who),
    forkFetch: (input, who) => runtime.runFork(command("fetch", { mail_address, ...input }, who)),
    ack: (msg_id, input, who) => run("ack", { mail_address, msg_id, ...input }, who),
    query: (input, who) => run("query", { mail_address, ...input }, who),
    delete: (msg_id, who) => run("delete", { mail_address, msg_id }, who),
    untilParked: (count) =>
      eventually(() => {
        if (actors.stats().parked !== count) throw new Error(`${actors.stats().parked} fetches are parked`)
      }),
    fiberCount: () => FiberDiagnostics.snapshotUnsafe(fibers).length,
  }
}

/** Empty storage on a test clock, with one replica whose commands are its own. `wrap` injects faults. */
export const openOffice = async (store, { limits = {}, wrap = (real) => real } = {}) => {
  const storage = await store.open()
  const time = ManagedRuntime.make(TestClock.layer())
  await time.runPromise(TestClock.setTime(epoch * 1000))
  const beneath = Layer.merge(
    Layer.succeed(Clock.Clock, await time.runPromise(Clock.Clock)),
    Layer.succeed(Settings, settingsFor({ data_dir: "unused", mailbox: limits })),
  )
  const replicas = []
  const stopAll = () => Promise.all(replicas.splice(0).map((replica) => replica.runtime.dispose()))
  const addReplica = async () => {
    const replica = await startReplica(storage.layer, beneath, wrap)
    replicas.push(replica)
    return replica
  }
  const office = {
    ...(await addReplica()),
    addReplica,
    pass: (seconds) => time.runPromise(TestClock.adjust(seconds * 1000)),
    restart: async () => {
      await stopAll()
      Object.assign(office, await addReplica())
    },
    close: async () => {
      await stopAll()
      await time.dispose()
      await storage.remove()
    },
  }
  return office
}

/** An office with alice's mailbox "box" in it, which closes with the test. */
export const withBox = async (store, { box, ...options } = {}) => {
  const office = await openOffice(store, options)
  onTestFinished(office.close)
  await office.create(box)
  return office
}
