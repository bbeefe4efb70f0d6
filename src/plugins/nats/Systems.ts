// The configured NATS systems. Callers choose among them with `cluster`, as they do among RocketMQ's clusters.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Field from "../../lib/schema/Field.ts"
import type { Call } from "../../toolkit/Call.ts"
import type { Caller } from "../../toolkit/Caller.ts"
import * as Clusters from "../../toolkit/Clusters.ts"
import * as Collect from "../../toolkit/Collect.ts"
import { Settings } from "../../toolkit/core.ts"
import { makeNats, Nats } from "./Nats.ts"
import { natsSettings, systemsIn, unnamedSystem } from "./settings.ts"

const naming = { broker: "nats" }

const make = Effect.gen(function* () {
  const { limits } = yield* Settings
  const settings = yield* natsSettings.read
  const systems = yield* systemsIn(settings)
  const collector = Collect.makeCollector({ maxPerKey: settings.max_collects, maxBytes: limits.result_bytes })
  const isOnlyOne = systems.length === 1
  const connections = new Map<string, Nats["Service"]>()
  for (const system of systems)
    connections.set(system.name, yield* makeNats(system, { collector, isOnlyOne }))
  const clusters = Clusters.makeResolver(naming, new Map(systems.map((system) => [system.name, system])))

  /** In 0.1.0 a list had only RocketMQ's bare names, and left NATS open. One with a `BROKER:NAME` is complete. */
  const widened = (caller: Caller): Caller => {
    if (caller.clusters === undefined || settings.url === undefined) return caller
    const listed = [...caller.clusters]
    return listed.some((name) => name.includes(":"))
      ? caller
      : { ...caller, clusters: new Set([...listed, `nats:${unnamedSystem}`]) }
  }

  return {
    collector,
    names: clusters.names,
    namesFor: (caller: Caller) => clusters.namesFor(widened(caller)),
    resolve: (caller: Caller, asked: string | undefined) => clusters.resolve(widened(caller), asked),
    /** Runs the work on the system with this name, which must be one of `names`. */
    on: <A, E, R>(name: string | null, work: Effect.Effect<A, E, R>) => {
      const nats = connections.get(name ?? unnamedSystem)
      return nats ? Effect.provideService(work, Nats, nats) : Effect.die(`no NATS system is named ${name}`)
    },
  }
})

export class Systems extends Context.Service<Systems, Effect.Success<typeof make>>()("mqdesk/nats/Systems") {
  static readonly layer = Layer.effect(Systems, make)
}

export const clusterField = Field.optional(Schema.Trim, "Which system, if several.")

/** Runs a tool's handler on the system that the call names. */
export const onSystem =
  <Input extends { readonly cluster?: string }, A, E, R>(
    handler: (input: Input, call: Call) => Effect.Effect<A, E, R>,
  ) =>
  (input: Input, call: Call) =>
    Systems.use((systems) =>
      Effect.flatMap(systems.resolve(call.caller, input.cluster), (name) =>
        systems.on(name, handler(input, call)),
      ),
    )
