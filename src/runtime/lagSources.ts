import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { Scopes } from "../access/Scopes.ts"
import { StartupError } from "../lib/StartupError.ts"
import { LagSources, type Memory, type Source } from "../toolkit/Lag.ts"

/** Each listing and measurement gets the services, and a Scope of its own. */
const bind = <R>(source: Source<R>, services: Context.Context<R>): Source => {
  const run = <A, E>(work: Effect.Effect<A, E, R>) =>
    Effect.scoped(Effect.provideContext(work, Context.omit(Scope.Scope)(services) as Context.Context<R>))
  const { visibleAmong, alarms, partitions, ...rest } = source
  return {
    ...rest,
    ...(visibleAmong && { visibleAmong: (caller, consumers) => run(visibleAmong(caller, consumers)) }),
    ...(alarms && { alarms: (cluster) => run(alarms(cluster)) }),
    ...(partitions && { partitions: (consumer) => run(partitions(consumer)) }),
    list: (cluster) => run(source.list(cluster)),
    measure: (consumer) => run(source.measure(consumer)),
  }
}

export const layer = Layer.effect(
  LagSources,
  Effect.gen(function* () {
    const scopes = yield* Scopes
    const byBroker = new Map<string, Source>()

    const register = Effect.fnUntraced(function* <R>(source: Source<R>) {
      const { broker, scope } = source
      yield* scopes.require(scope, `the lag source ${broker}`)
      if (byBroker.has(broker))
        return yield* new StartupError({ message: `two lag sources are named ${broker}` })
      byBroker.set(broker, bind(source, yield* Effect.context<R>()))
      yield* Effect.addFinalizer(() => Effect.sync(() => byBroker.delete(broker)))
    })

    const all = Effect.sync(() =>
      [...byBroker.values()].toSorted((a, b) => a.broker.localeCompare(b.broker, "en")),
    )

    let history: Memory | undefined
    const registerHistory = (memory: Memory) =>
      Effect.acquireRelease(
        Effect.sync(() => void (history = memory)),
        () => Effect.sync(() => (history = undefined)),
      )
    return {
      register,
      all,
      registerHistory,
      recall: (broker, consumer) =>
        Effect.suspend(() => history?.recall(broker, consumer) ?? Effect.undefined),
      lastAttendedAt: (broker, consumer) =>
        Effect.suspend(() => history?.lastAttendedAt(broker, consumer) ?? Effect.undefined),
    }
  }),
)
