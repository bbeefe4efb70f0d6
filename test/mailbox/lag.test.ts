import { expect, it } from "@effect/vitest"
import { Clock, Context, Effect, Layer, Scope, Struct } from "effect"
import { judge } from "../../src/plugins/health/judge.ts"
import { advanceTrack, startTrack } from "../../src/plugins/health/Track.ts"
import { Actors } from "../../src/plugins/mailbox/Actors.ts"
import { makeLagSource } from "../../src/plugins/mailbox/lag/source.ts"
import { Summaries } from "../../src/plugins/mailbox/lag/Summaries.ts"
import { Ledger } from "../../src/plugins/mailbox/quota/Ledger.ts"
import { Capacity } from "../../src/store/Capacity.ts"
import { StoreError } from "../../src/store/StoreError.ts"
import { bob, describeWithStores, requester, withBox } from "./stores.ts"

const consumer = (name = "alice", source = "box") => ({ cluster: null, source, name })

const sources = new WeakMap()

/** Uses the replica's lag source, which is made on first use. */
const using = Effect.fnUntraced(function* ({ services }, use) {
  if (!sources.has(services)) {
    const context = Context.merge(
      services,
      yield* Effect.provide(Layer.build(Layer.fresh(Ledger.layer)), Context.omit(Scope.Scope)(services)),
    )
    sources.set(services, { context, source: yield* Effect.provide(makeLagSource, context) })
  }
  const { context, source } = sources.get(services)
  return yield* Effect.provide(use(source), context)
})

const list = (office) => using(office, (source) => Effect.map(source.list(null), ({ value }) => value))
const names = (office) =>
  Effect.map(list(office), (all) => all.map(({ source, name }) => `${source}/${name}`))
const measureAll = (office, name?) =>
  using(office, (source) => Effect.map(source.measure(consumer(name)), ({ value }) => value))
const measure = (office, name?) =>
  Effect.map(measureAll(office, name), Struct.pick(["backlog", "oldestAgeMs", "progress", "lost"]))

/** Gives the function that lets time pass, samples a group as the history does, and gives the cause of any trouble. */
const watching = (office, name?) => {
  let track
  return Effect.fnUntraced(function* (seconds) {
    yield* office.pass(seconds)
    const [measured, now] = [yield* measureAll(office, name), yield* Clock.currentTimeMillis]
    track = track ? advanceTrack(track, measured, now) : startTrack(measured, now)
    return judge(track).cause ?? "none"
  })
}

const followNext = Effect.fnUntraced(function* (office, name?) {
  const next = yield* using(office, (source) => Effect.succeed(source.diagnose(consumer(name))))
  return (yield* office.query(next.arguments)).messages
})

describeWithStores("mailbox lag", (store) => {
  it.effect("lists each group of each mailbox that has not expired", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.create({ name: "brief", ttl: 10 })
      yield* office.create({ name: "unused" })
      yield* office.fetch({ group_name: "g" })
      yield* office.fetch({ mail_address: "brief" })
      expect((yield* names(office)).toSorted()).toEqual(["box/g", "brief/alice"])
      yield* office.pass(10)
      expect(yield* names(office)).toEqual(["box/g"])
      expect((yield* Effect.flip(measure(office, "other"))).code).toBe("not_found")
    }),
  )

  it.effect("lists from memory, starts no actor, and lets keys take turns", () =>
    Effect.gen(function* () {
      let loads = 0
      const office = yield* withBox(store, {
        wrap: (real) => ({ ...real, load: (name) => Effect.suspend(() => (loads++, real.load(name))) }),
      })
      const send = (mail_address, who?) => office.send("x", { mail_address, create: true }, who)
      yield* Effect.forEach(Array.from({ length: 30 }).keys(), (n) => send(`m${n}`), { concurrency: 10 })
      yield* send("other", bob)
      yield* office.restart()
      yield* list(office)
      loads = 0
      const listed = yield* list(office)
      expect(listed.map(({ measured }) => measured.backlog)).toEqual(Array(31).fill(1))
      expect(listed.slice(0, 2).map(({ source }) => source)).toContain("other")
      expect([loads, office.actors.stats().active]).toEqual([10, 0])
    }),
  )

  it.effect("sees an acknowledgement made on another replica", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const other = yield* office.addReplica()
      yield* office.send("task")
      yield* office.fetch()
      yield* list(other)
      expect((yield* list(office))[0].measured).toMatchObject({ backlog: 1, inFlight: 1 })
      yield* other.ack(0)
      expect((yield* list(office))[0].measured).toMatchObject({ backlog: 0, progress: 1 })
    }),
  )

  it.effect("lists what it has just read, though a later read of that mailbox is still running", () =>
    Effect.gen(function* () {
      let duringLoad = Effect.void
      const office = yield* withBox(store, {
        wrap: (real) => ({ ...real, load: (name) => Effect.tap(real.load(name), () => duringLoad) }),
      })
      const other = yield* office.addReplica()
      yield* office.send("task")
      yield* office.fetch()
      yield* list(office)
      yield* other.ack(0)
      const { update } = yield* using(office, () => Summaries)
      const laterRead = Effect.forkIn(update("box", Effect.never), yield* Effect.scope, {
        startImmediately: true,
      })
      duringLoad = Effect.asVoid(laterRead)
      expect((yield* list(office))[0].measured).toMatchObject({ backlog: 0, progress: 1 })
    }),
  )

  it.effect("raises no alarm within a lease, and one when leases keep running out", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("long task")
      const after = watching(office)
      for (const expected of ["none", "none", "stuck"]) {
        yield* office.fetch({ lease_seconds: 900 })
        expect([yield* after(10), yield* after(880)]).toEqual([expected, expected])
        expect(yield* followNext(office)).toMatchObject([{ status: "in_flight" }])
        yield* office.pass(10)
      }
    }),
  )

  it.effect("gives a reader time for delayed mail, and then calls it abandoned", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.fetch()
      yield* office.send("later", { delay: 1000 })
      const after = watching(office)
      expect([yield* after(990), yield* after(30), yield* after(200)]).toEqual(["none", "none", "none"])
      expect(yield* after(120)).toBe("abandoned")
    }),
  )

  it.effect("shows mail that nobody ever fetched, and its loss", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.send("hello", { ttl: 400 })
      expect(yield* names(office)).toEqual(["box/(no group)"])
      const after = watching(office, "(no group)")
      expect([yield* after(30), yield* after(300)]).toEqual(["none", "abandoned"])
      expect(yield* followNext(office, "(no group)")).toMatchObject([{ status: "waiting" }])
      expect(yield* after(100)).toBe("messages_lost")
      expect(yield* names(office)).toEqual(["box/(no group)"])
    }),
  )

  it.effect("raises an alarm for a store that is low or full", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const at = (level) =>
        using(office, (source) =>
          Effect.provideService(source.alarms(null), Capacity, { status: Effect.succeed({ level }) }),
        )
      expect(yield* at("ok")).toEqual([])
      expect(yield* at("low")).toMatchObject([{ summary: expect.stringContaining("nearly full") }])
      expect(yield* at("full")).toMatchObject([{ summary: expect.stringContaining("is full") }])
    }),
  )

  it.effect("counts waiting and leased mail of every priority, and changes nothing", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.fetch()
      yield* office.send("not due", { delay: 1000 })
      expect(yield* measure(office)).toEqual({ backlog: 0, oldestAgeMs: 0, progress: 0, lost: 0 })
      yield* office.pass(5)
      yield* office.send("old")
      yield* office.pass(5)
      yield* office.send("new", { priority: "critical" })
      yield* office.pass(2)
      const revision = yield* office.store.revision("box")
      expect(yield* measure(office)).toEqual({ backlog: 2, oldestAgeMs: 7000, progress: 0, lost: 0 })
      expect(yield* office.store.revision("box")).toBe(revision)
      yield* office.fetch()
      expect(yield* measure(office)).toEqual({ backlog: 2, oldestAgeMs: 7000, progress: 0, lost: 0 })
      yield* office.ack(1)
      yield* office.ack(1)
      expect(yield* measure(office)).toEqual({ backlog: 1, oldestAgeMs: 2000, progress: 1, lost: 0 })
    }),
  )

  it.effect("keeps progress through a deletion, a reset and a restart, and counts no undelivered fetch", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      for (const text of ["a", "b", "c"]) yield* office.send(text)
      yield* office.fetch({ auto_ack: true, max_messages: 2 })
      const undos = []
      yield* office.fetch(
        { auto_ack: true },
        requester("alice", { ifUndelivered: (undo) => undos.push(undo) }),
      )
      yield* Effect.all(undos)
      expect(yield* measure(office)).toMatchObject({ backlog: 1, progress: 2 })
      yield* office.delete(0)
      yield* office.fetch({ reset_to: "latest" })
      yield* office.restart()
      expect(yield* measure(office)).toEqual({ backlog: 0, oldestAgeMs: 0, progress: 2, lost: 0 })
    }),
  )

  it.effect("counts as lost what expired unfinished or was set aside, and not what was replaced", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store, { limits: { max_deliveries: 1 } })
      yield* office.send("acked", { ttl: 10 })
      yield* office.send("leased", { ttl: 10 })
      yield* office.send("set aside")
      yield* office.fetch({ lease_seconds: 20 })
      yield* office.ack(0)
      yield* office.send("unread", { ttl: 10 })
      yield* office.send("replaced", { message_key: "k" })
      yield* office.pass(10)
      yield* office.send("replacement", { message_key: "k" })
      expect(yield* measure(office)).toEqual({ backlog: 2, oldestAgeMs: 10_000, progress: 1, lost: 2 })
      yield* office.pass(11)
      expect(yield* measure(office)).toEqual({ backlog: 1, oldestAgeMs: 11_000, progress: 1, lost: 3 })
      expect(yield* followNext(office)).toMatchObject([{ status: "set_aside" }])
    }),
  )

  it.effect("shows a private mailbox only to its owner and to administrators", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      yield* office.create({ name: "open", shared: true })
      for (const mail_address of ["box", "open"]) yield* office.fetch({ mail_address, group_name: "g" })
      yield* list(office)
      const sees = (name, role, address) =>
        using(office, (source) =>
          Effect.map(
            source.visibleAmong({ name, owner: name, role }, [consumer("g", address)]),
            (shown) => shown.length > 0,
          ),
        )
      expect(yield* sees("alice", "member", "box")).toBe(true)
      expect(yield* sees("bob", "member", "box")).toBe(false)
      expect(yield* sees("bob", "administrator", "box")).toBe(true)
      expect(yield* sees("bob", "member", "open")).toBe(true)
    }),
  )

  it.effect("hides a transferred mailbox from its former owner at once, however many it has", () =>
    Effect.gen(function* () {
      const office = yield* withBox(store)
      const addresses = Array.from({ length: 201 }, (_, n) => `box${n}`)
      for (const name of addresses) {
        yield* office.create({ name })
        yield* office.fetch({ mail_address: name, group_name: "g" })
      }
      yield* list(office)
      // As `mqdesk mailboxes transfer` does from its own process, which tells the service nothing.
      const { services } = yield* office.addReplica()
      yield* Context.get(services, Actors).ask("box200", {
        step: (transaction) =>
          Effect.sync(() => {
            const { state } = transaction
            transaction.state = { ...state, head: { ...state.head, owner: "bob", origin: "transfer" } }
          }),
      })
      const groups = addresses.map((address) => consumer("g", address))
      const former = { name: "alice", owner: "alice", role: "member" }
      expect(yield* using(office, (source) => source.visibleAmong(former, groups))).toEqual(
        groups.slice(0, 200),
      )
    }),
  )

  it.effect("lists a mailbox that can't be read without figures, and fails to measure it", () =>
    Effect.gen(function* () {
      let isBroken = false
      const fault = Effect.fail(new StoreError({ message: "disk fault" }))
      const office = yield* withBox(store, {
        wrap: (real) => ({ ...real, load: (name) => (isBroken ? fault : real.load(name)) }),
      })
      yield* office.fetch()
      yield* office.restart()
      isBroken = true
      expect(yield* list(office)).toEqual([consumer("(no group)")])
      expect((yield* Effect.flip(measure(office))).code).toBe("backend_error")
    }),
  )
})
