import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Client } from "../../toolkit/Call.ts"
import type { ToolError } from "../../toolkit/ToolError.ts"

export interface Attempt {
  readonly action: "publish" | "subscribe"
  /** A topic, or a subscription's filter. */
  readonly topic: string
  /** Left out where any level would do, as for reading a retained message. */
  readonly qos?: number
  readonly retain?: boolean
}

export type Origin = Pick<Client, "caller" | "address">

/** Holds tool calls and routes to the embedded broker's rules and bans. */
export class CallGuard extends Context.Service<
  CallGuard,
  {
    /** Fails if the caller is banned, or if a rule denies any of the attempts. */
    readonly check: (origin: Origin, attempts: Iterable<Attempt>) => Effect.Effect<void, ToolError>
    /** Whether the rules allow it now. Bans are left to `check` and `untilBanned`. */
    readonly permits: (origin: Origin, attempt: Attempt) => boolean
    readonly untilBanned: (origin: Origin) => Effect.Effect<never, ToolError>
    /** Whether the rules can deny the caller anything, so that a list has to be filtered. */
    readonly hasRules: (origin: Origin) => boolean
  }
>()("mqdesk/mqtt/CallGuard") {
  /** An outside broker knows only mqdesk's own account, and applies its rules to that. */
  static readonly none = CallGuard.of({
    check: () => Effect.void,
    permits: () => true,
    untilBanned: () => Effect.never,
    hasRules: () => false,
  })
}
