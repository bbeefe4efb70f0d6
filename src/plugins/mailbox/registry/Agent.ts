// A registered agent as it is stored, and the pure rules of its presence.
import * as Schema from "effect/Schema"
import type { Requester } from "../protocol.ts"

export const Agent = Schema.Struct({
  payload: Schema.String,
  mailbox: Schema.NullOr(Schema.String),
  tags: Schema.Array(Schema.String),
  /** The registering key, and the agent name under which it was calling. */
  owner: Schema.String,
  label: Schema.String,
  seenAt: Schema.Number,
  report: Schema.optionalKey(Schema.String),
  /** The sessions that keep it registered, and their last activity. Null if it stays until it is unregistered. */
  holders: Schema.NullOr(Schema.Array(Schema.Struct({ session: Schema.String, seenAt: Schema.Number }))),
})
export type Agent = typeof Agent.Type

const maxHolders = 64

/** What an agent counts against the registry's limit. */
export const sizeOf = ({ payload, tags }: Pick<Agent, "payload" | "tags">): number =>
  tags.reduce((size, tag) => size + Buffer.byteLength(tag), Buffer.byteLength(payload))

/** Callers without a session count as one. */
export const sessionOf = (requester: Requester): string => requester.sessionId ?? ""

export const identityOf = (key: string, label: string): string => `${key}\n${label}`

/** Whether the agent is still registered. Activity at or before `cutoff` is too old to count. */
export const isLive = ({ holders }: Agent, cutoff: number): boolean =>
  holders === null || holders.some((holder) => holder.seenAt > cutoff)

export const isHeldBy = ({ holders }: Agent, session: string): boolean =>
  holders?.some((holder) => holder.session === session) ?? false

export const withoutSession = (agent: Agent, session: string): Agent => ({
  ...agent,
  holders: agent.holders && agent.holders.filter((holder) => holder.session !== session),
})

export const withHeartbeat = (agent: Agent, session: string, seenAt: number): Agent => {
  const { holders } = withoutSession(agent, session)
  return {
    ...agent,
    seenAt: Math.max(agent.seenAt, seenAt),
    holders: holders && [{ session, seenAt }, ...holders].slice(0, maxHolders),
  }
}
