// One supervised fiber for each active mailbox. It runs the commands that have gathered as one
// transaction, answers them once that is durable, and holds the fetches that wait for mail.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import { StoreError } from "../../toolkit/core.ts"
import { makeDepths } from "./depths.ts"
import { type MailboxError, refusal, unavailable } from "./MailboxError.ts"
import { nextChange } from "./rules/mailbox.ts"
import type { State } from "./rules/state.ts"
import { decodeState } from "./store/documents.ts"
import { MailStore } from "./store/MailStore.ts"
import { Transaction } from "./Transaction.ts"
import { mailboxSettings } from "./settings.ts"

export type Step<A> = (transaction: Transaction) => Effect.Effect<A, MailboxError | StoreError>

export interface Command<A> {
  /** Runs again after a conflict or while parked, so it has no effect beyond the transaction. */
  readonly step: Step<A>
  /** The marks that the step will look up. */
  readonly marks?: ReadonlyArray<string>
  /** Parks the command while its result is `empty`, until `giveUp` completes. */
  readonly wait?: {
    /** Once one command of a queue stays empty, those behind it are not tried. */
    readonly queue: string
    readonly empty: (result: A) => boolean
    readonly giveUp: Effect.Effect<unknown>
    /** Called when an empty result has been committed. */
    readonly onParked: (result: A) => void
  }
  /** Gets the result even if the caller was interrupted while it was being committed. */
  readonly onResult?: (result: A) => void
}

interface Job {
  readonly command: Command<unknown>
  readonly reply: Deferred.Deferred<unknown, MailboxError>
  place: "inbox" | "running" | "parked"
  patient: boolean
}

interface Actor {
  readonly inbox: Set<Job>
  readonly parked: Map<string, Set<Job>>
  readonly wake: Latch.Latch
}

const inboxCapacity = 10_000
const idleMs = 1000
const mostConflicts = 200

const busy = refusal("busy", "the mailbox has too many commands waiting", "Retry in a moment.")
const crashed = refusal(
  "crashed",
  "the mailbox's actor stopped before it could answer",
  "Retry; it restarts from the store.",
)

const unpark = ({ parked }: Actor, job: Job) => {
  const queue = job.command.wait?.queue ?? ""
  parked.get(queue)?.delete(job)
  if (parked.get(queue)?.size === 0) parked.delete(queue)
}

const staysParked = (job: Job, result: Result.Result<unknown, MailboxError>) =>
  job.patient && Result.isSuccess(result) && job.command.wait?.empty(result.success) === true

export class Actors extends Context.Service<
  Actors,
  {
    readonly ask: <A>(name: string, command: Command<A>) => Effect.Effect<A, MailboxError>
    /** The mailboxes with the most unacknowledged mail, as this process last saw them. */
    readonly deepest: () => ReadonlyArray<readonly [name: string, depth: number]>
    readonly stats: () => { readonly active: number; readonly parked: number }
  }
>()("mqdesk/mailbox/Actors") {
  static readonly layer = Layer.effect(
    Actors,
    Effect.gen(function* () {
      const limits = yield* mailboxSettings.read
      const store = yield* MailStore
      const clock = yield* Clock.Clock
      const fork = yield* FiberSet.makeRuntime()
      const actors = new Map<string, Actor>()
      const depths = makeDepths()
      let stopped = false
      yield* Effect.addFinalizer(() => Effect.sync(() => (stopped = true)))

      const live = Effect.fnUntraced(function* (name: string, actor: Actor) {
        let known: { readonly revision: string | undefined; readonly state: State | undefined } | undefined
        let watching = false
        let lookedAt = 0
        const running = new Map<Job, Result.Result<unknown, MailboxError> | undefined>()

        const run = (job: Job, transaction: Transaction) =>
          Effect.flatMap(Effect.result(job.command.step(transaction)), (result) => {
            if (Result.isFailure(result) && result.failure._tag === "StoreError")
              return Effect.fail(result.failure)
            running.set(job, result as Result.Result<unknown, MailboxError>)
            return Effect.succeed(staysParked(job, result as Result.Result<unknown, MailboxError>))
          })

        const start = (job: Job, transaction: Transaction) => {
          job.place = "running"
          running.set(job, undefined)
          return run(job, transaction)
        }

        /** Says whether it settled the running commands. */
        const attempt = Effect.fnUntraced(function* () {
          if (known === undefined) {
            const snapshot = yield* store.load(name)
            known = { revision: snapshot?.revision, state: snapshot && (yield* decodeState(snapshot)) }
          }
          const { revision, state } = known
          lookedAt = clock.currentTimeMillisUnsafe()
          const transaction = new Transaction(store, limits, name, state, lookedAt)
          const current = yield* transaction.catchUp()
          if (current) {
            yield* transaction.preload(
              [...running.keys(), ...actor.inbox.values().take(200)].flatMap(
                (job) => job.command.marks ?? [],
              ),
            )
            let someEmpty = false
            for (const job of running.keys()) if (yield* run(job, transaction)) someEmpty = true
            for (const job of actor.inbox) {
              if (transaction.isLarge) break
              actor.inbox.delete(job)
              if (yield* start(job, transaction)) someEmpty = true
            }
            // A later command of this batch may have brought what an earlier one waits for.
            if (someEmpty && running.size > 1) actor.wake.openUnsafe()
            // In the same commit as the send that they were waiting for.
            for (const queue of actor.parked.values()) {
              for (const job of queue) if (job.place === "parked" && (yield* start(job, transaction))) break
            }
          }
          const commit = transaction.toCommit(revision)
          known = undefined
          // A batch that changes nothing must still have seen the latest state.
          const outcome = commit
            ? yield* store.commit(commit)
            : (yield* store.revision(name)) === revision
              ? { revision }
              : "conflict"
          if (outcome === "conflict") return "conflict"
          known = { revision: outcome.revision, state: transaction.state }
          depths.note(name, transaction.state)
          return current ? "settled" : "sweeping"
        })

        const settle = (failure?: MailboxError) => {
          for (const [job, outcome] of running) {
            const result =
              failure !== undefined || outcome === undefined ? Result.fail(failure ?? crashed) : outcome
            const { wait, onResult } = job.command
            if (wait !== undefined && staysParked(job, result)) {
              job.place = "parked"
              actor.parked.set(wait.queue, (actor.parked.get(wait.queue) ?? new Set()).add(job))
              wait.onParked(Result.getOrUndefined(result))
              continue
            }
            unpark(actor, job)
            if (Result.isSuccess(result)) onResult?.(result.success)
            running.delete(job)
            Deferred.doneUnsafe(job.reply, Effect.fromResult(result))
          }
          running.clear()
        }

        const failAll = (failure: MailboxError) => {
          for (const queue of [actor.inbox, ...actor.parked.values()])
            for (const job of queue) running.set(job, undefined)
          actor.inbox.clear()
          known = undefined
          settle(failure)
        }

        const batch = Effect.gen(function* () {
          for (let conflicts = 0; conflicts < mostConflicts;) {
            const outcome = yield* attempt()
            if (outcome === "settled") return settle()
            if (outcome === "conflict") conflicts++
          }
          return yield* new StoreError({ message: "other replicas kept changing the mailbox" })
        }).pipe(Effect.catch((error) => Effect.sync(() => failAll(unavailable(error)))))

        yield* Effect.addFinalizer(() =>
          Effect.sync(() => {
            if (actors.get(name) === actor) actors.delete(name)
            failAll(crashed)
          }),
        )

        while (true) {
          // Lets the commands of this turn of the event loop gather.
          yield* Effect.yieldNow
          actor.wake.closeUnsafe()
          yield* batch
          if (actor.parked.size > 0 && !watching) {
            yield* store
              .watch(name, () => actor.wake.openUnsafe())
              .pipe(
                Effect.match({
                  onFailure: (error) => failAll(unavailable(error)),
                  onSuccess: () => (watching = true),
                }),
              )
            // Mail may have come between the batch and the watch.
            continue
          }
          if (actor.inbox.size > 0) continue
          const now = clock.currentTimeMillisUnsafe()
          const until =
            actor.parked.size === 0
              ? now + idleMs
              : known?.state && nextChange(known.state, actor.parked.keys(), lookedAt)
          yield* until ? Effect.timeoutOption(actor.wake.await, until - now) : actor.wake.await
          if (actor.inbox.size === 0 && actor.parked.size === 0) return void actors.delete(name)
        }
      }, Effect.scoped)

      const post = (name: string, job: Job) => {
        const found = actors.get(name)
        const actor = found ?? { inbox: new Set(), parked: new Map(), wake: Latch.makeUnsafe() }
        job.place = "inbox"
        actor.inbox.add(job)
        if (found !== undefined) actor.wake.openUnsafe()
        else {
          actors.set(name, actor)
          const report = (cause: Cause.Cause<unknown>) =>
            Cause.hasDies(cause) ? Effect.logError("a mailbox actor crashed", cause) : Effect.void
          fork(Effect.onError(live(name, actor), report))
        }
        return actor
      }

      const ask = <A>(name: string, command: Command<A>): Effect.Effect<A, MailboxError> =>
        Effect.uninterruptibleMask((restore) => {
          if (stopped) return Effect.fail(crashed)
          if ((actors.get(name)?.inbox.size ?? 0) >= inboxCapacity) return Effect.fail(busy)
          const reply = Deferred.makeUnsafe<A, MailboxError>()
          const job = { command, reply, place: "inbox", patient: command.wait !== undefined } as Job
          const actor = post(name, job)

          // One more try, now that an empty result is an answer.
          const stopWaiting = Effect.suspend(() => {
            job.patient = false
            if (job.place === "parked" && !Deferred.isDoneUnsafe(reply)) {
              unpark(actor, job)
              post(name, job)
            }
            return Deferred.await(reply)
          })
          const withdraw = Effect.suspend(() => {
            job.patient = false
            if (job.place === "running") return Effect.ignore(Deferred.await(reply))
            actor.inbox.delete(job)
            unpark(actor, job)
            actor.wake.openUnsafe()
            return Effect.void
          })
          const answer = command.wait
            ? Effect.raceFirst(Deferred.await(reply), Effect.andThen(command.wait.giveUp, stopWaiting))
            : Deferred.await(reply)
          return Effect.onInterrupt(restore(answer), () => withdraw)
        })

      const stats = () => ({
        active: actors.size,
        parked: [...actors.values()]
          .flatMap((actor) => [...actor.parked.values()])
          .reduce((count, queue) => count + queue.size, 0),
      })

      return { ask, stats, deepest: depths.deepest }
    }),
  )
}
