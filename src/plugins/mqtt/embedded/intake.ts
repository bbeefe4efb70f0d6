// Stores what a publish leaves behind, before it is confirmed or routed.
import * as Effect from "effect/Effect"
import { ToolError } from "../../../toolkit/ToolError.ts"
import type { Message } from "../MqttBroker.ts"
import type { Retained, Sender } from "./Retained.ts"
import type { SessionStore, StoredSession } from "./stored/SessionStore.ts"

const notQueued = (cause: unknown) =>
  new ToolError({
    code: "backend_error",
    message: `the message could not be queued for its persistent sessions: ${(cause as Error).message}`,
    suggestions: ["Ask an operator to check the service's storage, then retry."],
  })

export const makeIntake = (store: SessionStore, retained: Retained["Service"]) => {
  // aedes copies a packet for each subscriber, but not its payload, so the payload identifies the message.
  const recipients = new WeakMap<object, ReadonlyMap<StoredSession, unknown>>()

  const enqueue = (message: Message, alongside?: () => void) =>
    Effect.suspend(() => {
      const subscribers = store.subscribersOf(message.topic)
      if (subscribers === undefined) return Effect.void
      recipients.set(message.payload, subscribers)
      const push = () => store.queues.push(message, subscribers, alongside)
      return Effect.tryPromise({ try: push, catch: notQueued })
    })

  return {
    /** Whether `keep` has anything to do. */
    needsStoring: ({ topic, qos, retain }: Omit<Message, "payload">) =>
      retain || (qos > 0 && store.subscribersOf(topic) !== undefined),
    /** Succeeds once the message is on disk. `alongside` is committed with its places in the queues. */
    keep: (message: Message, from?: Sender, alongside?: () => void): Effect.Effect<void, ToolError> => {
      const queueing = message.qos > 0 ? enqueue(message, alongside) : Effect.void
      return message.retain ? retained.store(message, from, queueing) : queueing
    },
    hasSubscriber: (topic: string) => store.subscribersOf(topic) !== undefined,
    /** The sessions whose queues the message was for. */
    recipientsOf: ({ payload }: { readonly payload: Buffer | string }) =>
      typeof payload === "string" ? undefined : recipients.get(payload),
  }
}

export type Intake = ReturnType<typeof makeIntake>
