import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { ToolError } from "../../toolkit/ToolError.ts"
import { AdminError } from "./AdminError.ts"
import type { AdminSession, BrokerSet, Endpoint } from "./AdminSession.ts"
import type { Roster } from "./Roster.ts"

export interface Masters {
  readonly sets: ReadonlyArray<BrokerSet>
  readonly registered: ReadonlyArray<Endpoint>
  /** Brokers that should have a master registered and don't, as one error each. */
  readonly absent: ReadonlyArray<AdminError>
}

export interface Answers<A> {
  readonly answers: ReadonlyArray<readonly [Endpoint, A]>
  readonly failures: ReadonlyArray<AdminError>
}

/** One query's use of one session. */
export interface Workflow {
  readonly cluster: string
  readonly session: AdminSession
  readonly roster: Roster
  readonly masters: Effect.Effect<Masters, AdminError>
  /** Marks the result partial. */
  readonly warn: (text: string) => void
  readonly warnings: ReadonlySet<string>
}

export const masterOf = (set: BrokerSet): Endpoint | undefined =>
  set.members.find((member) => member.brokerId === 0)

export const describeFailure = ({ source, message }: AdminError): string =>
  message.includes(source) ? message : `${source}: ${message}`

export const toToolError = (error: AdminError | ToolError): ToolError => {
  if (error._tag === "ToolError") return error
  const message = describeFailure(error)
  if (error.reason === "timeout") return new ToolError({ code: "backend_timeout", message })
  if (error.reason !== "unauthorized")
    return new ToolError({ code: "backend_error", message, retryable: error.reason !== "unsupported" })
  const suggestions = [
    "Ask an operator to check this cluster's access_key and secret_key, and that account's ACL.",
  ]
  return new ToolError({ code: "permission_denied", message, suggestions })
}

export const make = Effect.fnUntraced(function* (cluster: string, session: AdminSession, roster: Roster) {
  const warnings = new Set<string>()
  const masters = Effect.gen(function* () {
    const sets = yield* session.brokers
    const registered = sets.flatMap((set) => masterOf(set) ?? [])
    const expected = yield* roster.expected(sets.map((set) => set.brokerName))
    const absent = expected
      .filter((name) => !registered.some((master) => master.brokerName === name))
      .map(
        (source) =>
          new AdminError({
            reason: "unavailable",
            source,
            message: `${source} has no master registered with the NameServer`,
          }),
      )
    return { sets, registered, absent }
  })
  const workflow: Workflow = {
    cluster,
    session,
    roster,
    masters,
    warnings,
    warn: (text) => void warnings.add(text),
  }
  return workflow
})

export const warnOf = (workflow: Workflow, failure: AdminError): void =>
  workflow.warn(`${describeFailure(failure)}; figures from ${failure.source} are missing`)

const noBrokers = new AdminError({
  reason: "unavailable",
  source: "NameServer",
  message: "no broker is registered with the NameServer",
})

/** Asks brokers together. Each one that fails or is absent becomes a warning; if none answers, it fails. */
export const askEach = Effect.fnUntraced(function* <A>(
  workflow: Workflow,
  { registered, absent }: Pick<Masters, "registered" | "absent">,
  ask: (broker: Endpoint) => Effect.Effect<A, AdminError>,
): Effect.fn.Return<Answers<A>, AdminError> {
  const results = yield* Effect.forEach(
    registered,
    (broker) => Effect.result(Effect.map(ask(broker), (answer) => [broker, answer] as const)),
    { concurrency: "unbounded" },
  )
  const answers = results.filter(Result.isSuccess).map((result) => result.success)
  const failures = [...results.filter(Result.isFailure).map((result) => result.failure), ...absent]
  if (answers.length === 0) return yield* failures[0] ?? noBrokers
  for (const failure of failures) warnOf(workflow, failure)
  return { answers, failures }
})

export const askMasters = <A>(workflow: Workflow, ask: (broker: Endpoint) => Effect.Effect<A, AdminError>) =>
  Effect.flatMap(workflow.masters, (masters) => askEach(workflow, masters, ask))

/** A name can be called unknown only if every broker has answered. */
export const unknownUnless = (failures: ReadonlyArray<AdminError>, unknown: ToolError): ToolError =>
  failures.length === 0
    ? unknown
    : new ToolError({
        code: "backend_error",
        message: `${failures.map(describeFailure).join("; ")}. On the other brokers ${unknown.message.replace("invalid arguments: ", "")}`,
      })
