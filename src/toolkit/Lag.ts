// One model of how far consumers are behind. Whatever reads it needs to know no broker.
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { StartupError } from "../lib/StartupError.ts"
import type { Caller } from "./Caller.ts"
import type { ToolError } from "./ToolError.ts"

/** One reader of one source of messages. */
export interface Consumer {
  /** Null for a broker that has no clusters. */
  readonly cluster: string | null
  /** The topic, stream, queue or mailbox. */
  readonly source: string
  /** The group or durable consumer. */
  readonly name: string
}

/** A figure that the broker can't give is null, never zero. */
export interface Measurement {
  /** Messages that wait, or that were delivered and are not yet acknowledged. */
  readonly backlog: number
  /** The age of the oldest of them; 0 if there is none. */
  readonly oldestAgeMs: number | null
  /** A count that rises as the consumer finishes messages. Only its change has a meaning. */
  readonly progress: number | null
  /** Messages that were dropped or given up before the consumer finished them, as far as the broker can tell. */
  readonly lost: number | null
}

/** What was found, and in `warnings` what could not be reached. With any warning, the value is partial. */
export interface Observed<A> {
  readonly value: A
  readonly warnings: ReadonlyArray<string>
}

export interface Source<R = never> {
  /** The plugin's name, such as `nats`. */
  readonly broker: string
  /** The scope that a key needs to see these figures. */
  readonly scope: string
  /** Left out by a broker that has no clusters. */
  readonly clusters?: ReadonlyArray<string>
  readonly list: (cluster: string | null) => Effect.Effect<Observed<ReadonlyArray<Consumer>>, ToolError, R>
  readonly measure: (consumer: Consumer) => Effect.Effect<Observed<Measurement>, ToolError, R>
  /** For consumers that only some keys with the scope may see. Whatever shows figures to a key must ask it. */
  readonly isVisibleTo?: (caller: Caller, consumer: Consumer) => Effect.Effect<boolean, ToolError, R>
}

export class LagSources extends Context.Service<
  LagSources,
  {
    /** Offers a source until the Scope closes. It runs with the services that are in context here. */
    readonly register: <R>(source: Source<R>) => Effect.Effect<void, StartupError, R | Scope.Scope>
    /** In the order of their brokers' names. */
    readonly all: Effect.Effect<ReadonlyArray<Source>>
  }
>()("mqdesk/toolkit/LagSources") {}

/** A Layer that offers the source, and needs whatever it needs. */
export const add = <R>(
  source: Source<R>,
): Layer.Layer<never, StartupError, LagSources | Exclude<R, Scope.Scope>> =>
  Layer.effectDiscard(LagSources.use((sources) => sources.register(source)))
