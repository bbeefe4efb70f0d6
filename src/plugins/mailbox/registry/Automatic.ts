// What `auto=inbox` and `auto=presence` do on a client's behalf. Each first looks whether there is anything
// to write, and only then enters the pipeline, so that a request which changes nothing leaves no audit record.
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { BoundedMap } from "../../../lib/BoundedMap.ts"
import type { Client } from "../../../toolkit/Call.ts"
import { may, nameOfOwner } from "../../../toolkit/Caller.ts"
import * as Jobs from "../../../toolkit/Jobs.ts"
import { Pipeline } from "../../../toolkit/Pipeline.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { mailboxNamespace } from "../confinement.ts"
import { type MailboxError, toToolError } from "../MailboxError.ts"
import { Mailboxes } from "../Mailboxes.ts"
import { AgentNames } from "../ownership/AgentNames.ts"
import { Owners } from "../ownership/Owners.ts"
import type { Requester } from "../protocol.ts"
import { behavioursOf, requesterOf } from "../requester.ts"
import { mailboxSettings } from "../settings.ts"
import {
  type Agent,
  identityOf,
  isHeldBy,
  isLive,
  sessionOf,
  withHeartbeat,
  withoutSession,
} from "./Agent.ts"
import { Directory } from "./Directory.ts"

const maxRememberedInboxes = 100_000
/** Forgetting a heartbeat only makes the next one come early. */
const maxHeartbeats = { identities: 50_000, sessionsEach: 1000 }

/** The time between two heartbeats of a session, and between two checks of an inbox. */
const readIntervalMs = Effect.map(mailboxSettings.read, ({ presence_timeout_seconds }) =>
  Math.min(30_000, (presence_timeout_seconds * 1000) / 4),
)

/** Gives the function that runs a write through the pipeline, which audits it or refuses it. */
const makeAuditedWrite = Pipeline.useSync(
  (pipeline) =>
    (
      client: Client,
      operation: { readonly name: string; readonly maxConcurrent?: number },
      mailboxes: ReadonlyArray<string>,
      write: Effect.Effect<unknown, MailboxError>,
    ) => {
      const touched = () => ({ in: mailboxNamespace, names: () => mailboxes, isFiltered: true })
      const run = () => Effect.mapBoth(write, { onSuccess: () => ({ text: "" }), onFailure: toToolError })
      return Effect.scoped(
        pipeline.perform(
          { client, id: "", progress: () => Effect.void },
          { ...operation, access: "write", prepare: () => Effect.succeed({ run, touched }) },
        ),
      )
    },
)

/** Read-only mode, or another key that took the name first. The audit log has it, and a retry is no use. */
const isFinalRefusal = (error: MailboxError | ToolError) =>
  error._tag === "ToolError" && (error.code === "permission_denied" || error.code === "conflict")

/** The client's own request goes on, whatever became of an automatic write. */
const logFailure = (error: MailboxError | ToolError) =>
  isFinalRefusal(error) || (error._tag === "ToolError" && error.code === "rate_limited")
    ? Effect.void
    : Effect.logWarning(`an automatic behaviour failed: ${error.message}`)

const makeEnsureInbox = Effect.gen(function* () {
  const names = yield* AgentNames
  const owners = yield* Owners
  const mailboxes = yield* Mailboxes
  const auditedWrite = yield* makeAuditedWrite
  const clock = yield* Clock.Clock
  const intervalMs = yield* readIntervalMs
  const checkedAt = new BoundedMap<string, number>(maxRememberedInboxes)

  const createIfMissing = Effect.fnUntraced(function* (client: Client, requester: Requester) {
    const { owner, inbox } = yield* names.resolve(requester.agent, requester.owner, false)
    // If the name is another key's, the client finds out when it calls a tool.
    if (owner !== requester.owner && !requester.administrator) return
    if (yield* owners.inspect(yield* owners.latest, inbox, requester.owner)) return
    const create = Effect.flatMap(names.inboxOf(requester, "write"), (name) =>
      mailboxes.create({ name, shared: false }, requester),
    )
    // This counts against the key's rate limit. A ping is free, and could otherwise make mailboxes without end.
    yield* auditedWrite(client, { name: "auto=inbox" }, [inbox], create)
  })

  return (client: Client, requester: Requester): Effect.Effect<void> => {
    const identity = identityOf(requester.owner, requester.agent)
    const now = clock.currentTimeMillisUnsafe()
    if (now - (checkedAt.get(identity) ?? -Infinity) < intervalMs) return Effect.void
    return createIfMissing(client, requester).pipe(
      Effect.catchIf(isFinalRefusal, () => Effect.void),
      Effect.map(() => void checkedAt.set(identity, now)),
      Effect.catch(logFailure),
    )
  }
})

/**
 * Whether this client's activity keeps the agent registered. All sessions that give the same `?agent=` name
 * count as one agent. Without a name, a session counts only for the agents that it registered.
 */
const represents = (requester: Requester, name: string, agent: Agent) => {
  if (agent.owner !== requester.owner) return false
  if (name === requester.agent) return true
  const wasNamed = agent.label !== nameOfOwner(agent.owner)
  return agent.label === requester.agent && (wasNamed || isHeldBy(agent, sessionOf(requester)))
}

/** An agent must not expire because its key is busy, so these writes are outside the key's limits. */
const presenceWrite = { name: "auto=presence", maxConcurrent: Infinity }

const makePresence = Effect.gen(function* () {
  const directory = yield* Directory
  const auditedWrite = yield* makeAuditedWrite
  const clock = yield* Clock.Clock
  const intervalMs = yield* readIntervalMs
  /** By identity and then by session: the time of the last heartbeat. */
  const heartbeats = new BoundedMap<string, Map<string, number>>(maxHeartbeats.identities)

  const forgetOldHeartbeats = Effect.map(directory.cutoff, (cutoff) => {
    for (const [identity, sessions] of heartbeats) {
      for (const [session, time] of sessions) if (time <= cutoff) sessions.delete(session)
      if (sessions.size === 0) heartbeats.delete(identity)
    }
  })
  yield* Jobs.repeat("forget old heartbeats", "1 minute", forgetOldHeartbeats)

  const updateAgents = (
    client: Client,
    names: Array<string>,
    update: (name: string, agent: Agent) => Agent,
  ) => {
    if (names.length === 0) return Effect.void
    const updateOne = (name: string) =>
      directory.change(name, (agent) => Effect.succeed(agent && update(name, agent)))
    const mailboxes = names.flatMap((name) => directory.listings.get(name)?.agent.mailbox ?? [])
    return auditedWrite(
      client,
      presenceWrite,
      mailboxes,
      Effect.forEach(names, updateOne, { concurrency: 32 }),
    )
  }

  const heartbeat = Effect.fnUntraced(function* (client: Client, requester: Requester) {
    const identity = identityOf(requester.owner, requester.agent)
    const session = sessionOf(requester)
    const now = clock.currentTimeMillisUnsafe()
    const sessions = heartbeats.get(identity) ?? new BoundedMap<string, number>(maxHeartbeats.sessionsEach)
    if (now - (sessions.get(session) ?? -Infinity) < intervalMs) return
    heartbeats.set(identity, sessions.set(session, now))
    yield* directory.refresh
    const cutoff = yield* directory.cutoff
    const candidates = new Set([requester.agent, ...directory.registeredBy(requester.owner, requester.agent)])
    const names = [...candidates].filter((name) => {
      const agent = directory.listings.get(name)?.agent
      return agent !== undefined && isLive(agent, cutoff) && represents(requester, name, agent)
    })
    yield* updateAgents(client, names, (name, agent) =>
      represents(requester, name, agent) ? withHeartbeat(agent, session, now) : agent,
    )
  }, Effect.catch(logFailure))

  /** A session whose last heartbeat came before the registration isn't among the agent's holders yet. */
  const withActiveSessions = (requester: Requester, name: string, agent: Agent) => {
    let updated = agent
    for (const [sessionId, time] of heartbeats.get(identityOf(agent.owner, agent.label)) ?? []) {
      const other = { ...requester, agent: agent.label, sessionId }
      if (!isHeldBy(updated, sessionId) && represents(other, name, updated))
        updated = withHeartbeat(updated, sessionId, time)
    }
    return updated
  }

  const endSession = Effect.fnUntraced(function* (client: Client, requester: Requester) {
    const session = sessionOf(requester)
    // The request that ends a session needn't repeat `?agent=`.
    for (const sessions of heartbeats.values()) sessions.delete(session)
    yield* directory.refresh
    const names = [...directory.listings.values()]
      .filter(({ agent }) => agent.owner === requester.owner && isHeldBy(agent, session))
      .map(({ name }) => name)
    yield* updateAgents(client, names, (name, agent) =>
      agent.owner === requester.owner
        ? withoutSession(withActiveSessions(requester, name, agent), session)
        : agent,
    )
  }, Effect.catch(logFailure))

  return { heartbeat, endSession }
})

/** Undefined if the key may not write, or if the URL is bad, which is left for the tools to report. */
const writerOf = (client: Client) => {
  const requester = may(client.caller, "mailbox", "write") ? requesterOf(client) : undefined
  return requester instanceof ToolError ? undefined : requester
}

const make = Effect.gen(function* () {
  const ensureInbox = yield* makeEnsureInbox
  const presence = yield* makePresence
  const intervalMs = yield* readIntervalMs

  return {
    onRequest: (client: Client): Effect.Effect<void> => {
      const requester = writerOf(client)
      if (requester === undefined) return Effect.void
      return Effect.andThen(
        behavioursOf(client).has("inbox") ? ensureInbox(client, requester) : Effect.void,
        requester.presence ? presence.heartbeat(client, requester) : Effect.void,
      )
    },
    onSessionEnd: (client: Client): Effect.Effect<void> => {
      const requester = writerOf(client)
      return requester ? presence.endSession(client, requester) : Effect.void
    },
    /** Sends heartbeats until the scope closes. */
    stayPresent: (client: Client) => {
      const requester = writerOf(client)
      if (!requester?.presence) return Effect.void
      const heartbeats = Effect.forever(Effect.delay(presence.heartbeat(client, requester), intervalMs))
      return Jobs.start("send heartbeats while a fetch waits", heartbeats)
    },
  }
})

export class Automatic extends Context.Service<Automatic, Effect.Success<typeof make>>()(
  "mqdesk/mailbox/Automatic",
) {
  static readonly layer = Layer.effect(Automatic, make)
}
