// One model of how far consumers are behind. Whatever reads it needs to know no broker.
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { StartupError } from "../lib/StartupError.ts"
import type { Caller } from "./Caller.ts"
import type { ToolError } from "./ToolError.ts"

export { paced } from "../lib/requestPace.ts"

/** One reader of one source of messages. */
export interface Consumer {
  /** Null for a broker that has no clusters. */
  readonly cluster: string | null
  /** The topic, stream, queue or mailbox. */
  readonly source: string
  /** The group or durable consumer. */
  readonly name: string
}

/** What lets a single look judge a consumer. Leave out whatever the broker doesn't know. */
export interface Hints {
  /** Connected readers. Give 0 only if nobody can be reading unseen. */
  readonly clients?: number | undefined
  /** The part of the backlog that was delivered and is not yet acknowledged. */
  readonly inFlight?: number | undefined
  /** How long ago the consumer last finished a message. */
  readonly finishedAgoMs?: number | undefined
  /** How long ago the newest message for it arrived. */
  readonly arrivedAgoMs?: number | undefined
  /** How long ago it last lost a message. */
  readonly lostAgoMs?: number | undefined
  /** How long a healthy consumer may seem to stand still, if that is over 10 seconds. */
  readonly graceMs?: number | undefined
  /** Messages are meant to wait for `graceMs`, as mail is. Until then it is healthy, though it has finished none. */
  readonly mayWait?: boolean | undefined
  /** A setting that stops delivery, as a clause such as "it is paused". */
  readonly stoppedBecause?: string | undefined
  /** The figures may hide unfinished work. They can show a problem, but not health. */
  readonly isUnproven?: boolean | undefined
}

/** A figure that the broker can't give is null, never zero. */
export interface Measurement extends Hints {
  /** Messages that wait, or that were delivered and are not yet acknowledged. */
  readonly backlog: number
  /** The age of the oldest of them; 0 if there is none. */
  readonly oldestAgeMs: number | null
  /** Rises by one for each message that the consumer finishes, and is 0 if it never has. A rewind lowers it. */
  readonly progress: number | null
  /** Rises by one for each message that is dropped or given up before the consumer finishes it. */
  readonly lost: number | null
  /** For counts that can start over, such as those kept in memory: they are compared only while this is the same. */
  readonly counterId?: string | undefined
}

export interface Listed extends Consumer {
  /** Figures that the listing gave for free. `measure` is then called only for an `oldestAgeMs` that is null. */
  readonly measured?: Measurement | undefined
}

/** What was found, and in `warnings` what could not be reached. With any warning, the value is partial. */
export interface Observed<A> {
  readonly value: A
  readonly warnings: ReadonlyArray<string>
}

/** One partition's part of a consumer's backlog. */
export const PartitionLag = Schema.Struct({
  name: Schema.String,
  backlog: Schema.NullOr(Schema.Finite),
  /** The client that reads it, where the broker says so. */
  client: Schema.optionalKey(Schema.String),
})

/** A call that tells more. It is offered only to keys with its scope. */
export interface NextCall {
  readonly tool: string
  readonly scope: string
  readonly arguments: Readonly<Record<string, string>>
}

/** Something that the broker itself says is wrong, such as a full disk. */
export interface Alarm {
  /** Stays the same for as long as the alarm lasts. */
  readonly name: string
  /** One sentence. */
  readonly summary: string
  readonly next?: NextCall | undefined
}

/** Wrap each request to the broker in `paced`, so that sampling stays gentle. */
export interface Source<R = never> {
  /** The plugin's name, such as `nats`. */
  readonly broker: string
  /** The scope that a key needs to see these figures. */
  readonly scope: string
  /** Left out by a broker that has no clusters. `Clusters.make` gives these. */
  readonly clusters?: {
    readonly names: ReadonlyArray<string>
    readonly namesFor: (caller: Caller) => ReadonlyArray<string>
  }
  /** Its failure means that the broker is unreachable. Only the first `history.max_series` are watched. */
  readonly list: (cluster: string | null) => Effect.Effect<Observed<ReadonlyArray<Listed>>, ToolError, R>
  /** Fails with `not_found` for a consumer that is gone. */
  readonly measure: (consumer: Consumer) => Effect.Effect<Observed<Measurement>, ToolError, R>
  readonly alarms?: (cluster: string | null) => Effect.Effect<ReadonlyArray<Alarm>, ToolError, R>
  /** Left out by a broker whose sources have no partitions. */
  readonly partitions?: (
    consumer: Consumer,
  ) => Effect.Effect<Observed<ReadonlyArray<typeof PartitionLag.Type>>, ToolError, R>
  /** The call that finds why this consumer is behind. */
  readonly diagnose?: (consumer: Consumer) => NextCall
  /** Those of one cluster's consumers that a key with the scope may see. Without it, a confined key sees none. */
  readonly visibleAmong?: <C extends Consumer>(
    caller: Caller,
    consumers: ReadonlyArray<C>,
  ) => Effect.Effect<ReadonlyArray<C>, ToolError, R>
  /** Set if `visibleAmong` hides consumers from every key but an administrator's, confined or not. */
  readonly isPrivate?: boolean
}

const Time = Schema.optionalKey(Schema.String)

/** What the history knows of one consumer, as a diagnosis's evidence. What it doesn't know is left out. */
export const Recollection = Schema.Struct({
  sampled_at: Schema.String,
  /** The health check's verdict on the backlog at that sample, losses aside. */
  state: Schema.Literals(["healthy", "undecided", "stalled", "slow"]),
  backlog: Schema.Finite,
  /** When the oldest waiting message arrived. */
  oldest_at: Time,
  /** Since when it has been stalled or slow. */
  behind_since: Time,
  last_finished_at: Time,
  /** How long it usually pauses before it takes what waits. */
  usual_pause_seconds: Schema.optionalKey(Schema.Finite),
  /** After a longer pause it counts as stalled. */
  max_pause_seconds: Schema.Finite,
  /** A rewind that it has not yet caught up with. */
  rewound_at: Time,
  /** The latest run of losses, if the last of them was within 15 minutes. */
  loss: Schema.optionalKey(
    Schema.Struct({
      count: Schema.Finite,
      since: Schema.String,
      last_at: Schema.String,
      is_ongoing: Schema.Boolean,
    }),
  ),
  /** The latest stretch during which a backlog stood, and what arrived and was finished in it. */
  window: Schema.optionalKey(
    Schema.Struct({ seconds: Schema.Finite, arrived: Schema.Finite, finished: Schema.Finite }),
  ),
})
export type Recollection = typeof Recollection.Type

export type Recall = (broker: string, consumer: Consumer) => Effect.Effect<Recollection | undefined>

/** What the lag history answers. It checks no rights. */
export interface Memory {
  /** Undefined if there is no recent history. */
  readonly recall: Recall
  /** When a sample last saw a client or progress, however long ago. A broker may forget that when it restarts. */
  readonly lastAttendedAt: (broker: string, consumer: Consumer) => Effect.Effect<number | undefined>
}

export class LagSources extends Context.Service<
  LagSources,
  Memory & {
    /** Offers a source until the Scope closes. It runs with the services that are in context here. */
    readonly register: <R>(source: Source<R>) => Effect.Effect<void, StartupError, R | Scope.Scope>
    /** In the order of their brokers' names. */
    readonly all: Effect.Effect<ReadonlyArray<Source>>
    /** For the plugin that keeps the history: it answers until the Scope closes. */
    readonly registerHistory: (memory: Memory) => Effect.Effect<void, never, Scope.Scope>
  }
>()("mqdesk/toolkit/LagSources") {}

/** A Layer that offers the source, and needs whatever it needs. */
export const add = <R>(
  source: Source<R>,
): Layer.Layer<never, StartupError, LagSources | Exclude<R, Scope.Scope>> =>
  Layer.effectDiscard(LagSources.use((sources) => sources.register(source)))
