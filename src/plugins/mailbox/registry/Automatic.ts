// What `auto=inbox` and `auto=presence` do on a client's behalf.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import { may } from "../../../toolkit/Caller.ts"
import { RateLimit } from "../../../access/RateLimit.ts"
import type { Client } from "../../../toolkit/Call.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { Settings } from "../../../toolkit/core.ts"
import { Mailboxes } from "../Mailboxes.ts"
import { inboxOf, type Requester } from "../protocol.ts"
import { behavioursOf, requesterOf } from "../requester.ts"
import { type Agent, identityOf, isHeldBy, released, seen, sessionOf } from "./Agent.ts"
import { Directory } from "./Directory.ts"
import { mailboxSettings } from "../settings.ts"

/** A key's agents are apart unless the client named itself: then all sessions of that name are one agent. */
const speaksFor = (requester: Requester, name: string, agent: Agent) =>
  agent.owner === requester.key &&
  (name === requester.agent ||
    (agent.label === requester.agent &&
      (agent.label !== agent.owner || isHeldBy(agent, sessionOf(requester)))))

const make = Effect.gen(function* () {
  const { mcp } = yield* Settings
  const mailbox = yield* mailboxSettings.read
  const directory = yield* Directory
  const mailboxes = yield* Mailboxes
  const rateLimit = yield* RateLimit
  const clock = yield* Clock.Clock
  const intervalMs = Math.min(30_000, (mailbox.presence_timeout_seconds * 1000) / 4)
  /** By identity: when its inbox was last made sure of, and when each of its sessions last gave a heartbeat. */
  const inboxes = new Map<string, number>()
  const beats = new Map<string, Map<string, number>>()
  const isDue = (last = -Infinity) => clock.currentTimeMillisUnsafe() - last >= intervalMs

  const forget = Effect.map(directory.cutoff, (cutoff) => {
    for (const [identity, time] of inboxes) if (isDue(time)) inboxes.delete(identity)
    for (const [identity, sessions] of beats) {
      for (const [session, time] of sessions) if (time <= cutoff) sessions.delete(session)
      if (sessions.size === 0) beats.delete(identity)
    }
  })
  yield* forget.pipe(Effect.repeat(Schedule.spaced("1 minute")), Effect.forkScoped)

  /** A bad URL is left for the tools to report. */
  const writer = (client: Client) => {
    const requester =
      !mcp.read_only && may(client.caller, "mailbox", "write") ? requesterOf(client) : undefined
    return requester instanceof ToolError ? undefined : requester
  }

  const ensureInbox = (requester: Requester) => {
    const identity = identityOf(requester.key, requester.agent)
    if (!isDue(inboxes.get(identity))) return Effect.void
    return mailboxes.create({ name: inboxOf(requester.agent), shared: false }, requester).pipe(
      // A ping is free, so without this one could make a mailbox for each new `?agent=`, unmetered.
      Effect.when(Effect.map(rateLimit.take({ name: requester.key }), (waitMs) => waitMs === 0)),
      Effect.flatMap(Effect.fromOption),
      // The client hears that the name is another key's when it fetches.
      Effect.catchIf(
        (error) => error._tag === "MailboxError" && error.reason === "conflict",
        () => Effect.void,
      ),
      Effect.map(() => inboxes.set(identity, clock.currentTimeMillisUnsafe())),
      Effect.catchNoSuchElement,
      Effect.ignore({ log: "Warn" }),
    )
  }

  const changeAll = (names: Iterable<string>, update: (name: string, agent: Agent) => Agent) =>
    Effect.forEach(
      names,
      (name) => directory.change(name, (agent) => Effect.succeed(agent && update(name, agent))),
      {
        concurrency: 32,
        discard: true,
      },
    )

  const heartbeat = Effect.fnUntraced(
    function* (requester: Requester) {
      const identity = identityOf(requester.key, requester.agent)
      const session = sessionOf(requester)
      if (!isDue(beats.get(identity)?.get(session))) return
      const now = clock.currentTimeMillisUnsafe()
      beats.set(identity, (beats.get(identity) ?? new Map<string, number>()).set(session, now))
      yield* directory.refresh
      const names = new Set([requester.agent, ...directory.registeredBy(requester.key, requester.agent)])
      yield* changeAll(names, (name, agent) =>
        speaksFor(requester, name, agent) ? seen(agent, session, now) : agent,
      )
    },
    Effect.ignore({ log: "Warn" }),
  )

  const leave = Effect.fnUntraced(
    function* (requester: Requester) {
      const session = sessionOf(requester)
      // The request that ends a session needn't repeat `?agent=`.
      for (const sessions of beats.values()) sessions.delete(session)
      yield* directory.refresh
      const held = [...directory.listings.values()].filter(({ agent }) => isHeldBy(agent, session))
      yield* changeAll(
        held.map(({ name }) => name),
        (name, agent) => {
          if (agent.owner !== requester.key) return agent
          let rest = agent
          // A session whose last heartbeat came before the registration isn't among the holders yet.
          for (const [sessionId, time] of beats.get(identityOf(agent.owner, agent.label)) ?? []) {
            const other = { ...requester, agent: agent.label, sessionId }
            if (!isHeldBy(rest, sessionId) && speaksFor(other, name, rest)) rest = seen(rest, sessionId, time)
          }
          return released(rest, session)
        },
      )
    },
    Effect.ignore({ log: "Warn" }),
  )

  return {
    onRequest: (client: Client): Effect.Effect<void> => {
      const requester = writer(client)
      if (requester === undefined) return Effect.void
      return Effect.andThen(
        behavioursOf(client).has("inbox") ? ensureInbox(requester) : Effect.void,
        requester.presence ? heartbeat(requester) : Effect.void,
      )
    },
    onSessionEnd: (client: Client): Effect.Effect<void> => {
      const requester = writer(client)
      return requester ? leave(requester) : Effect.void
    },
    /** Gives heartbeats until the scope closes. */
    stayPresent: (client: Client) => {
      const requester = writer(client)
      return requester?.presence
        ? heartbeat(requester).pipe(
            Effect.delay(intervalMs),
            Effect.forever,
            Effect.forkScoped,
            Effect.asVoid,
          )
        : Effect.void
    },
  }
})

export class Automatic extends Context.Service<Automatic, Effect.Success<typeof make>>()(
  "mqdesk/mailbox/Automatic",
) {
  static readonly layer = Layer.effect(Automatic, make)
}
