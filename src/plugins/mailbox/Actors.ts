// Hands each command to its mailbox's actor, and starts that actor if none is running.
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import {
  type Actor,
  type Command,
  crashed,
  type Environment,
  type Job,
  makeActor,
  runActor,
  unpark,
} from "./Actor.ts"
import { makeDepths } from "./depths.ts"
import { type MailboxError, mailboxError } from "./MailboxError.ts"
import { Owners } from "./ownership/Owners.ts"
import { mailboxSettings } from "./settings.ts"
import { MailStore } from "./store/MailStore.ts"

const inboxCapacity = 10_000

const busy = mailboxError("busy", "the mailbox has too many commands waiting", "Retry in a moment.")

const logCrash = (cause: Cause.Cause<unknown>) =>
  Cause.hasDies(cause) ? Effect.logError("a mailbox actor crashed", cause) : Effect.void

/** Takes back the job of an interrupted caller. One that is being committed can only be waited for. */
const withdraw = (actor: Actor, job: Job) =>
  Effect.suspend(() => {
    job.mayWait = false
    if (job.status === "running") return Effect.ignore(Deferred.await(job.reply))
    actor.inbox.delete(job)
    unpark(actor, job)
    actor.wake.openUnsafe()
    return Effect.void
  })

const countParked = (actors: Iterable<Actor>) =>
  [...actors].flatMap((actor) => [...actor.parked.values()]).reduce((count, queue) => count + queue.size, 0)

const make = Effect.gen(function* () {
  const fork = yield* FiberSet.makeRuntime()
  const actors = new Map<string, Actor>()
  const depths = makeDepths()
  const observers: Array<Environment["onState"]> = [depths.record]
  const environment: Environment = {
    store: yield* MailStore,
    limits: yield* mailboxSettings.read,
    clock: yield* Clock.Clock,
    beforeExpiry: (yield* Owners).beforeExpiry,
    onState: (name, state) => observers.forEach((observer) => observer(name, state)),
    onStop: (actor) => {
      if (actors.get(actor.name) === actor) actors.delete(actor.name)
    },
  }
  let isStopped = false
  yield* Effect.addFinalizer(() => Effect.sync(() => (isStopped = true)))

  const enqueue = (name: string, job: Job) => {
    const active = actors.get(name)
    const actor = active ?? makeActor(name, environment)
    job.status = "queued"
    actor.inbox.add(job)
    if (active !== undefined) actor.wake.openUnsafe()
    else {
      actors.set(name, actor)
      fork(Effect.onError(runActor(actor), logCrash))
    }
    return actor
  }

  /** Tries a parked job once more, now that an empty result is an answer. */
  const stopWaiting = (actor: Actor, job: Job) => {
    job.mayWait = false
    if (job.status !== "parked" || Deferred.isDoneUnsafe(job.reply)) return
    unpark(actor, job)
    enqueue(actor.name, job)
  }

  const ask = <A>(name: string, command: Command<A>): Effect.Effect<A, MailboxError> =>
    Effect.uninterruptibleMask((restore) => {
      if (isStopped) return Effect.fail(crashed)
      if ((actors.get(name)?.inbox.size ?? 0) >= inboxCapacity) return Effect.fail(busy)
      const { wait } = command
      const reply = Deferred.makeUnsafe<A, MailboxError>()
      const job = { command, reply, status: "queued", mayWait: wait !== undefined } as Job
      const actor = enqueue(name, job)
      const answer = Deferred.await(reply)
      const lastTry = () => {
        stopWaiting(actor, job)
        return answer
      }
      const answerInTime = wait ? Effect.raceFirst(answer, Effect.flatMap(wait.giveUp, lastTry)) : answer
      return Effect.onInterrupt(restore(answerInTime), () => withdraw(actor, job))
    })

  return {
    ask,
    stats: () => ({ active: actors.size, parked: countParked(actors.values()) }),
    deepest: depths.deepest,
    observe: (observer: Environment["onState"]) => void observers.push(observer),
  }
})

export class Actors extends Context.Service<
  Actors,
  {
    readonly ask: <A>(name: string, command: Command<A>) => Effect.Effect<A, MailboxError>
    /** The mailboxes with the most unacknowledged mail, as this process last saw them. */
    readonly deepest: () => ReadonlyArray<readonly [name: string, depth: number]>
    /** From now on, calls back with a mailbox's state after each batch. */
    readonly observe: (observer: Environment["onState"]) => void
    readonly stats: () => { readonly active: number; readonly parked: number }
  }
>()("mqdesk/mailbox/Actors") {
  static readonly layer = Layer.effect(Actors, make)
}
