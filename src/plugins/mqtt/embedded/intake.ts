// Stores what a publish leaves behind, before it is confirmed or routed.
import { setImmediate as nextTurn } from "node:timers/promises"
import * as Effect from "effect/Effect"
import type { Capacity } from "../../../toolkit/core.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import type { Message } from "../MqttBroker.ts"
import { Turn } from "../Turn.ts"
import type { Retained, Sender } from "./Retained.ts"
import type { SessionStore, StoredSession } from "./stored/SessionStore.ts"

const notStored = (cause: unknown) =>
  new ToolError({
    code: "backend_error",
    message: `the message could not be stored: ${(cause as Error).message}`,
    suggestions: ["Ask an operator to check the service's storage, then retry."],
  })

/** Retained messages that are written together also join the sorted topics in one turn of the event loop. */
const maxRetainedWrites = 250

/**
 * Lets messages through one by one, in order, as fast as the disk and the event loop allow. One chunk from a
 * device can hold thousands, and each may be for thousands of sessions.
 */
const makeAdmission = (store: SessionStore, capacity: Capacity["Service"]) => {
  const turn = new Turn()
  let last = Promise.resolve()
  /** The ends of the latest retained writes. */
  const retainedWrites: Array<Promise<void>> = []
  const waitForTurn = async (isRetained: boolean, ended: Promise<void>) => {
    if (isRetained && retainedWrites.push(ended) > maxRetainedWrites) await retainedWrites.shift()
    await store.caughtUp()
    if (turn.isOver()) await nextTurn()
  }
  return ({ topic, payload, retain }: Message, write: Effect.Effect<void, ToolError>) =>
    Effect.suspend(() => {
      const before = last
      const { promise, resolve: admitNext } = Promise.withResolvers<void>()
      last = promise
      const { promise: ended, resolve: end } = Promise.withResolvers<void>()
      const begin = Effect.andThen(Effect.sync(admitNext), write)
      // Clearing a retained message frees space.
      const withRoom =
        retain && payload.length === 0 ? begin : capacity.withRoom(topic.length + payload.length, begin)
      return Effect.tryPromise({
        try: () => before.then(() => waitForTurn(retain, ended)),
        catch: notStored,
      }).pipe(
        Effect.andThen(withRoom),
        Effect.mapError((error) => (error instanceof ToolError ? error : notStored(error))),
        Effect.ensuring(Effect.sync(end)),
        Effect.ensuring(Effect.sync(() => void before.then(admitNext))),
      )
    })
}

export const makeIntake = (
  store: SessionStore,
  retained: Retained["Service"],
  capacity: Capacity["Service"],
) => {
  const admit = makeAdmission(store, capacity)
  // aedes copies a packet for each subscriber, but not its payload, so the payload identifies the message.
  const recipients = new WeakMap<object, ReadonlyMap<StoredSession, unknown>>()

  const enqueue = (message: Message, alongside?: () => void) =>
    Effect.suspend(() => {
      const subscribers = store.subscribersOf(message.topic)
      if (subscribers.size === 0) return Effect.void
      recipients.set(message.payload, subscribers)
      // To those who already subscribe, it is a live message.
      return Effect.tryPromise({
        try: () => store.queues.push({ ...message, retain: false }, subscribers, alongside),
        catch: notStored,
      })
    })

  return {
    /** Whether `keep` has anything to do. */
    needsStoring: ({ topic, qos, retain }: Omit<Message, "payload">) =>
      retain || (qos > 0 && store.hasSubscriber(topic)),
    /** Succeeds once the message is on disk. `alongside` is committed with its places in the queues. */
    keep: (message: Message, from?: Sender, alongside?: () => void): Effect.Effect<void, ToolError> => {
      const queueing = message.qos > 0 ? enqueue(message, alongside) : Effect.void
      return admit(
        message,
        message.retain ? Effect.suspend(() => retained.store(message, from, queueing)) : queueing,
      )
    },
    /** Runs a write of about this message's size in its turn, if the store has room. */
    admit,
    hasSubscriber: (topic: string) => store.hasSubscriber(topic),
    /** The sessions whose queues the message was for. */
    recipientsOf: ({ payload }: { readonly payload: Buffer | string }) =>
      typeof payload === "string" ? undefined : recipients.get(payload),
  }
}

export type Intake = ReturnType<typeof makeIntake>
