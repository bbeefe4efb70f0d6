// The fiber of one active mailbox. It runs the commands that have gathered as one transaction, answers
// them once that is durable, and parks the fetches that wait for mail.
import type * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Result from "effect/Result"
import { StoreError } from "../../toolkit/core.ts"
import { type MailboxError, mailboxError, unavailable } from "./MailboxError.ts"
import { nextChange } from "./rules/mailbox.ts"
import type { State } from "./rules/state.ts"
import { reviewTasks } from "./steps/notices.ts"
import { decodeState, encodeChangedGroups } from "./store/documents.ts"
import type { MailStore } from "./store/MailStore.ts"
import { type Limits, Transaction } from "./Transaction.ts"

export type Step<A> = (transaction: Transaction) => Effect.Effect<A, MailboxError | StoreError>

export interface Command<A> {
  /** Runs again after a conflict or while parked, so it must have no effect beyond the transaction. */
  readonly step: Step<A>
  /** The marks that the step will look up. */
  readonly marks?: ReadonlyArray<string>
  /** The step shows no stored mail, so on a resting mailbox with plenty of room it needn't wait for expiry. */
  readonly mayPrecedeExpiry?: boolean
  /** Parks the command while its result is empty, until `giveUp` completes. */
  readonly wait?: {
    /** Once one command of a queue stays empty, those behind it are not tried. */
    readonly queue: string
    readonly isEmpty: (result: A) => boolean
    readonly giveUp: Effect.Effect<unknown>
    /** Called when an empty result has been committed. */
    readonly onParked: (result: A) => void
  }
  /** Gets the result even if the caller was interrupted while it was being committed. */
  readonly onResult?: (result: A) => void
}

/** A command whose caller has no answer yet. */
export interface Job {
  readonly command: Command<unknown>
  readonly reply: Deferred.Deferred<unknown, MailboxError>
  status: "queued" | "running" | "parked"
  /** False once an empty result is to be the answer. */
  mayWait: boolean
}

type StepResult = Result.Result<unknown, MailboxError>

/** What all the actors of a process share. */
export interface Environment {
  readonly store: MailStore["Service"]
  readonly limits: Limits
  readonly clock: Clock.Clock
  /** Gets a mailbox whose time is up, and may give it back without an expiry. */
  readonly beforeExpiry: (name: string, state: State) => Effect.Effect<State, MailboxError>
  /** Called with a mailbox's state after each batch. */
  readonly onState: (name: string, state: State | undefined) => void
  /** Called in the very turn in which the actor stops taking commands, and perhaps again later. */
  readonly onStop: (actor: Actor) => void
}

export interface Actor {
  readonly name: string
  readonly environment: Environment
  inbox: Set<Job>
  /** The current batch, with each job's result once its step has run. */
  running: Map<Job, StepResult | undefined>
  /** By the name of their queue. */
  readonly parked: Map<string, Set<Job>>
  readonly wake: Latch.Latch
  /** What the store held after the last batch. Undefined if it must be read again. */
  cached: { readonly revision: string | undefined; readonly state: State | undefined } | undefined
  lastBatchAt: number
  isWatching: boolean
  /** When the actor last ran out of work, by the monotonic clock. Undefined unless the idle timer runs. */
  idleSince: number | undefined
}

const idleMs = 1000
const maxConflicts = 200
const maxPreloadedJobs = 200
/** How many expired messages a batch removes. One that callers wait for takes fewer. */
const expiredPerBatch = { busy: 16, idle: 200 }

export const crashed = mailboxError(
  "crashed",
  "the mailbox's actor stopped before it could answer",
  "Retry; it restarts from the store.",
)

export const makeActor = (name: string, environment: Environment): Actor => ({
  name,
  environment,
  inbox: new Set(),
  running: new Map(),
  parked: new Map(),
  wake: Latch.makeUnsafe(),
  cached: undefined,
  lastBatchAt: 0,
  isWatching: false,
  idleSince: undefined,
})

export const unpark = ({ parked }: Actor, job: Job): void => {
  const queue = job.command.wait?.queue ?? ""
  parked.get(queue)?.delete(job)
  if (parked.get(queue)?.size === 0) parked.delete(queue)
}

const mustWait = (job: Job, result: StepResult) =>
  job.mayWait && Result.isSuccess(result) && job.command.wait?.isEmpty(result.success) === true

/** Runs a job's step as part of the batch, and says whether the job must go on waiting. */
const runStep = (actor: Actor, job: Job, transaction: Transaction) => {
  job.status = "running"
  actor.running.set(job, undefined)
  return Effect.flatMap(Effect.result(job.command.step(transaction)), (outcome) => {
    // A store failure fails the whole batch. Any other is this job's answer.
    if (Result.isFailure(outcome) && outcome.failure._tag === "StoreError")
      return Effect.fail(outcome.failure)
    const result = outcome as StepResult
    actor.running.set(job, result)
    return Effect.succeed(mustWait(job, result))
  })
}

/** Runs the jobs left from a conflict, then those of the inbox, then the parked ones. */
const runSteps = Effect.fnUntraced(function* (actor: Actor, transaction: Transaction, isEarly: boolean) {
  const { inbox, running, parked } = actor
  const upcoming = [...running.keys(), ...inbox.values().take(maxPreloadedJobs)]
  yield* transaction.preload(upcoming.flatMap((job) => job.command.marks ?? []))
  let someMustWait = false
  for (const job of running.keys()) if (yield* runStep(actor, job, transaction)) someMustWait = true
  for (const job of inbox) {
    if (transaction.isLarge || (isEarly && !job.command.mayPrecedeExpiry)) break
    inbox.delete(job)
    if (yield* runStep(actor, job, transaction)) someMustWait = true
  }
  // A later command of this batch may have brought what an earlier one waits for.
  if (someMustWait && running.size > 1) actor.wake.openUnsafe()
  // Parked fetches get their mail in the same commit as the send that they were waiting for.
  for (const queue of parked.values()) {
    for (const job of queue) if (job.status === "parked" && (yield* runStep(actor, job, transaction))) break
  }
})

const load = Effect.fnUntraced(function* ({ name, environment }: Actor) {
  const snapshot = yield* environment.store.load(name)
  return { revision: snapshot?.revision, state: snapshot && (yield* decodeState(snapshot)) }
})

const commit = ({ name, environment: { store } }: Actor, transaction: Transaction, revision?: string) => {
  const changes = transaction.toCommit(revision)
  if (changes !== undefined) return store.commit(changes)
  // A batch that changes nothing must still have seen the latest state.
  return Effect.map(store.revision(name), (latest) => (latest === revision ? { revision } : "conflict"))
}

/** One transaction. It runs no commands while more mail has expired than one commit can hide. */
const tryBatch = Effect.fnUntraced(function* (actor: Actor) {
  const { store, limits, clock, beforeExpiry, onState } = actor.environment
  const { revision, state } = actor.cached ?? (yield* load(actor))
  actor.cached = undefined
  const wasResting = actor.lastBatchAt === 0
  actor.lastBatchAt = clock.currentTimeMillisUnsafe()
  const transaction = new Transaction(store, limits, actor.name, state, actor.lastBatchAt)
  if (state && (state.head.expiresAt ?? Infinity) <= transaction.now)
    transaction.state = yield* beforeExpiry(actor.name, state)
  const [first] = actor.inbox
  const isEarly = wasResting && first?.command.mayPrecedeExpiry === true && transaction.mayPutOffExpiry
  const hasCallers = actor.inbox.size + actor.running.size > 0
  const isUpToDate = isEarly || (yield* transaction.catchUp(expiredPerBatch[hasCallers ? "busy" : "idle"]))
  if (transaction.state?.notices.length) yield* reviewTasks(transaction, ({ at }) => at <= transaction.now)
  if (isUpToDate) yield* runSteps(actor, transaction, isEarly)
  yield* encodeChangedGroups(state, transaction.state)
  const outcome = yield* commit(actor, transaction, revision)
  if (outcome === "conflict") return "conflict"
  actor.cached = { revision: outcome.revision, state: transaction.state }
  onState(actor.name, transaction.state)
  return isUpToDate ? "committed" : "more expired"
})

/** Answers or parks each job of the batch. With a failure, they all get that. */
const finishBatch = (actor: Actor, failure?: MailboxError) => {
  for (const [job, outcome] of actor.running) {
    const result = failure !== undefined || outcome === undefined ? Result.fail(failure ?? crashed) : outcome
    const { wait, onResult } = job.command
    if (wait !== undefined && mustWait(job, result)) {
      job.status = "parked"
      actor.parked.set(wait.queue, (actor.parked.get(wait.queue) ?? new Set()).add(job))
      wait.onParked(Result.getOrUndefined(result))
      continue
    }
    unpark(actor, job)
    if (Result.isSuccess(result)) onResult?.(result.success)
    actor.running.delete(job)
    Deferred.doneUnsafe(job.reply, Effect.fromResult(result))
  }
  // Collections that are used for long would keep finished jobs alive (see LinkedList).
  actor.running = new Map()
  if (actor.inbox.size === 0) actor.inbox = new Set()
}

const failAll = (actor: Actor, failure: MailboxError) =>
  Effect.sync(() => {
    for (const queue of [actor.inbox, ...actor.parked.values()])
      for (const job of queue) actor.running.set(job, undefined)
    actor.inbox.clear()
    actor.cached = undefined
    finishBatch(actor, failure)
  })

const runBatch = Effect.fnUntraced(
  function* (actor: Actor) {
    let conflicts = 0
    while (conflicts < maxConflicts) {
      const outcome = yield* tryBatch(actor)
      if (outcome === "committed") return finishBatch(actor)
      if (outcome === "conflict") conflicts++
    }
    return yield* new StoreError({ message: "other replicas kept changing the mailbox" })
  },
  (batch, actor) =>
    Effect.catch(batch, (error) =>
      failAll(actor, error._tag === "MailboxError" ? error : unavailable(error)),
    ),
)

/** Wakes the actor whenever another replica changes the mailbox. */
const watchStore = (actor: Actor) =>
  Effect.matchEffect(
    actor.environment.store.watch(actor.name, () => actor.wake.openUnsafe()),
    {
      onFailure: (error) => failAll(actor, unavailable(error)),
      onSuccess: () => Effect.sync(() => void (actor.isWatching = true)),
    },
  )

const monotonicMs = ({ environment }: Actor) => Number(environment.clock.monotonicTimeNanosUnsafe()) / 1e6

/** One timer serves a whole busy spell. A timeout for each wait would cost every batch a timer and two fibers. */
const wakeWhenIdle = Effect.fnUntraced(function* (actor: Actor) {
  const msLeft = () => (actor.idleSince ?? 0) + idleMs - monotonicMs(actor)
  while (msLeft() >= 1) yield* Effect.sleep(msLeft())
  actor.idleSince = undefined
  if (actor.parked.size === 0) actor.wake.openUnsafe()
})

const waitUntilIdle = (actor: Actor) => {
  const hasTimer = actor.idleSince !== undefined
  actor.idleSince = monotonicMs(actor)
  return hasTimer
    ? actor.wake.await
    : Effect.andThen(Effect.forkChild(wakeWhenIdle(actor), { startImmediately: true }), actor.wake.await)
}

/** Waits for a command, for a lease or delay to end, or with nothing parked for the idle time to pass. */
const waitForWork = (actor: Actor) => {
  const { environment, parked, cached, lastBatchAt, wake } = actor
  if (parked.size === 0) return waitUntilIdle(actor)
  const now = environment.clock.currentTimeMillisUnsafe()
  const until = cached?.state && nextChange(cached.state, parked.keys(), lastBatchAt)
  return until ? Effect.asVoid(Effect.timeoutOption(wake.await, until - now)) : wake.await
}

const hasExpiredMail = ({ cached, lastBatchAt }: Actor) =>
  cached?.state !== undefined &&
  (cached.state.expired !== null || (cached.state.head.nextExpiry ?? Infinity) <= lastBatchAt)

/** Runs until the actor is idle. If it ends in any other way, every caller that is left gets `crashed`. */
export const runActor = Effect.fnUntraced(function* (actor: Actor) {
  const { onStop } = actor.environment
  yield* Effect.addFinalizer(() => {
    onStop(actor)
    return failAll(actor, crashed)
  })
  while (true) {
    // Lets the commands of this turn of the event loop gather.
    yield* Effect.yieldNow
    actor.wake.closeUnsafe()
    yield* runBatch(actor)
    if (actor.parked.size > 0 && !actor.isWatching) {
      yield* watchStore(actor)
      // Mail may have come between the batch and the watch.
      continue
    }
    if (actor.inbox.size > 0 || hasExpiredMail(actor)) continue
    yield* waitForWork(actor)
    if (actor.inbox.size === 0 && actor.parked.size === 0) return onStop(actor)
  }
}, Effect.scoped)
