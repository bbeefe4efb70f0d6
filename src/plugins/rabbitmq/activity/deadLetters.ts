// Whether what a queue discards is kept, and whether anybody then handles it.
import * as Effect from "effect/Effect"
import { isAddressable } from "../fields.ts"
import { limitsOf } from "../limits.ts"
import { readBindingsTo, undefinedIfMissing } from "../management/exchanges.ts"
import { readQueue } from "../management/lookup.ts"
import type { Queue } from "../management/shapes.ts"
import type { RabbitMq } from "../RabbitMq.ts"
import { walk } from "../routing/walk.ts"
import { wasNeverConsumed } from "./queueState.ts"

export interface DeadLetterRoute {
  /** The queues that its dead letters reach, or may. */
  readonly targets: ReadonlyArray<string>
  /** Each message names its own next queue, which only a delay queue has a use for. */
  readonly isChosenByMessage: boolean
}

/** Undefined only if its dead letters are sure to reach no other queue. */
export const findDeadLetterRoute = Effect.fnUntraced(function* (rabbit: RabbitMq, queue: Queue) {
  const { vhost, name } = queue
  const { dead_letter_exchange: exchange, dead_letter_routing_key: key } = limitsOf(queue)
  if (exchange === undefined) return undefined
  if (exchange === "" && key === undefined) {
    // A dead letter keeps its own key. Without bindings, that is the name of the queue that it just left.
    const bindings = yield* readBindingsTo(rabbit, { vhost, queue: name })
    return bindings.length > 0 ? { targets: [], isChosenByMessage: true } : undefined
  }
  const message = { keys: key === undefined ? undefined : [key], headers: undefined }
  const { queues, possibleQueues, visits } = yield* walk(rabbit, vhost, exchange, message)
  const targets = [...queues, ...possibleQueues]
  const mayLeadOn = targets.length > 0 || visits.some(({ isUnderstood }) => !isUnderstood)
  return mayLeadOn ? ({ targets, isChosenByMessage: false } satisfies DeadLetterRoute) : undefined
})

/** Enough for a ladder of delays. */
const maxQueuesFollowed = 32

/**
 * Whether the route ends at a queue that somebody consumes from, perhaps after further delays. That tells a delay queue
 * from a work queue that has lost its consumers, and whose messages expire into a queue of failures.
 */
export const reachesConsumers = Effect.fnUntraced(function* (
  rabbit: RabbitMq,
  vhost: string,
  route: DeadLetterRoute,
) {
  if (route.isChosenByMessage) return true
  // A Set's iterator also gives what is added on the way.
  const names = new Set(route.targets)
  for (const name of names.values().filter(isAddressable).take(maxQueuesFollowed)) {
    const target = yield* undefinedIfMissing(readQueue(rabbit, { vhost, queue: name }))
    if (target?.consumers === undefined) continue
    if (!wasNeverConsumed(target)) return true
    const onward = yield* findDeadLetterRoute(rabbit, target)
    if (onward?.isChosenByMessage) return true
    for (const next of onward?.targets ?? []) names.add(next)
  }
  return false
})
