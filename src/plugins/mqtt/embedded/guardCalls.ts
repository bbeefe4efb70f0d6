// A call counts as a client with its key's name and its address, and no client id.
import * as Effect from "effect/Effect"
import { quote } from "../../../lib/schema/nearest.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { type Attempt, CallGuard, type Origin } from "../CallGuard.ts"
import { Bans, type Peer } from "./Bans.ts"
import { Rules, type Subject } from "./Rules.ts"

const peerOf = ({ caller, address }: Origin): Peer => ({
  clientId: undefined,
  usernames: [caller.name],
  address,
})
const subjectOf = ({ caller }: Origin): Subject => ({ clientId: undefined, username: caller.name })

const banned = new ToolError({
  code: "permission_denied",
  message: "this key or its address is banned from the MQTT broker",
  suggestions: ["Ask an operator to lift the ban. get_api_v5_banned lists the bans."],
})

const denied = ({ caller }: Origin, { action, topic }: Attempt) =>
  new ToolError({
    code: "permission_denied",
    message: `the broker's rules don't let ${quote(caller.name)} ${action} to ${quote(topic)}`,
    suggestions: ["Use another topic, or ask an operator for a rule that allows this one."],
  })

export const guardCalls = Effect.gen(function* () {
  const bans = yield* Bans
  const rules = yield* Rules
  const permits = (origin: Origin, attempt: Attempt) => rules.allow(subjectOf(origin), attempt)

  return CallGuard.of({
    permits,
    check: (origin, attempts) =>
      Effect.suspend(() => {
        if (bans.isBanned(peerOf(origin))) return Effect.fail(banned)
        for (const attempt of attempts)
          if (!permits(origin, attempt)) return Effect.fail(denied(origin, attempt))
        return Effect.void
      }),
    untilBanned: (origin) => Effect.andThen(bans.awaitBan(peerOf(origin)), Effect.fail(banned)),
    hasRules: ({ caller }) => rules.users.rows.has(caller.name) || rules.all.rows.size > 0,
  })
})
