import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type { Caller } from "../../toolkit/Caller.ts"
import * as QueryCache from "../../toolkit/QueryCache.ts"
import { invalidArguments, ToolError } from "../../toolkit/ToolError.ts"
import { quote } from "../../lib/schema/nearest.ts"
import type { AdminError } from "./AdminError.ts"
import { AdminSessions } from "./AdminSession.ts"
import * as Roster from "./Roster.ts"
import * as Workflow from "./Workflow.ts"
import { rocketMqSettings } from "./settings.ts"

export const schemaVersion = "rocketmq-mcp.v2"

export interface Query<A> {
  /** The kind of query and its normalized parameters. */
  readonly key: ReadonlyArray<string | number | undefined>
  /** 0 for a result that is never kept. */
  readonly ttlMs: number
  readonly load: (workflow: Workflow.Workflow) => Effect.Effect<A, AdminError | ToolError>
}

export interface Answer<A> extends QueryCache.Observed<A> {
  readonly cluster: string
  readonly warnings: ReadonlyArray<string>
}

/** The one way to a cluster for tools, resources and diagnosis. */
export class QueryFacade extends Context.Service<
  QueryFacade,
  {
    /** Resolves the cluster, checks that the caller may see it, and answers from the cache or one new session. */
    readonly run: <A>(
      caller: Caller,
      cluster: string | undefined,
      query: Query<A>,
    ) => Effect.Effect<Answer<A>, ToolError>
    readonly clustersOf: (caller: Caller) => ReadonlyArray<string>
    readonly invalidateCache: Effect.Effect<void>
    readonly cacheMetrics: QueryCache.QueryCache["metrics"]
  }
>()("mqdesk/rocketmq/QueryFacade") {
  static readonly layer = Layer.effect(
    QueryFacade,
    Effect.gen(function* () {
      const rocketmq = yield* rocketMqSettings.read
      const sessions = yield* AdminSessions
      const cache = yield* QueryCache.make(rocketmq.cache_entries)
      const rosters = new Map<string, Roster.Roster>()
      for (const [name, settings] of Object.entries(rocketmq.clusters))
        rosters.set(name, yield* Roster.make(name, settings))
      const names = [...rosters.keys()].toSorted()
      const fallback = names.length === 1 ? names[0] : names.find((name) => rocketmq.clusters[name]?.default)

      const clustersOf = (caller: Caller) => names.filter((name) => caller.clusters?.has(name) ?? true)

      const inSession = <A>(cluster: string, roster: Roster.Roster, load: Query<A>["load"]) =>
        Effect.gen(function* () {
          const workflow = yield* Workflow.make(cluster, yield* sessions.open(cluster), roster)
          return { value: yield* load(workflow), warnings: [...workflow.warnings] }
        }).pipe(Effect.scoped, Effect.mapError(Workflow.toToolError))

      // Brokers are noted even while nobody asks, so that the first question after one stops is answered right.
      for (const [cluster, roster] of rosters) {
        yield* inSession(cluster, roster, (workflow) => workflow.masters).pipe(
          Effect.retry(Schedule.spaced("15 seconds")),
          Effect.repeat(Schedule.spaced("5 minutes")),
          Effect.forkScoped,
        )
      }

      const run = <A>(caller: Caller, asked: string | undefined, query: Query<A>) => {
        const cluster = asked || fallback
        const advice = () => `This key's clusters: ${clustersOf(caller).join(", ") || "none"}.`
        if (cluster === undefined) return Effect.fail(invalidArguments("cluster is required", advice()))
        if (caller.clusters?.has(cluster) === false) {
          const message = `this key may not use the cluster ${asked ? quote(asked) : "that is the default"}`
          return Effect.fail(new ToolError({ code: "permission_denied", message, suggestions: [advice()] }))
        }
        const roster = rosters.get(cluster)
        if (roster === undefined)
          return Effect.fail(invalidArguments(`there is no cluster ${quote(cluster)}`, advice()))
        // Every caller sees the same redacted data, so there is one visibility class.
        const key = JSON.stringify([schemaVersion, "redacted", cluster, query.key])
        const ttlMs = query.ttlMs === 0 ? 0 : (rocketmq.cache_ttl_ms ?? query.ttlMs)
        const load = Effect.suspend(() =>
          Effect.ensuring(
            inSession(cluster, roster, query.load),
            Effect.annotateLogs(Effect.logDebug("rocketmq cache"), cache.metrics),
          ),
        )
        return Effect.map(
          cache.get(key, ttlMs, load),
          ({ value: { value, warnings }, observedAt, freshnessMs, cacheStatus }) => ({
            cluster,
            value,
            warnings,
            observedAt,
            freshnessMs,
            cacheStatus,
          }),
        )
      }

      return { run, clustersOf, invalidateCache: cache.invalidate, cacheMetrics: cache.metrics }
    }),
  )
}
