// Whether what a queue discards is kept, and whether anybody then handles it.
import * as Effect from "effect/Effect"
import { isAddressable } from "../fields.ts"
import { limitsOf } from "../limits.ts"
import { readBindingsTo, readExchange, undefinedIfMissing } from "../management/exchanges.ts"
import { readQueue } from "../management/lookup.ts"
import type { Queue } from "../management/shapes.ts"
import type { RabbitMq } from "../RabbitMq.ts"
import { walk } from "../routing/walk.ts"
import { wasNeverConsumed } from "./queueState.ts"
import { riseOver, samplesQuery, timelineOf } from "./Timeline.ts"

export interface DeadLetterRoute {
  /** The queues that its dead letters reach, or may. */
  readonly targets: ReadonlyArray<string>
  /** Each message names its own next queue, which only a delay queue has a use for. */
  readonly isChosenByMessage: boolean
}

const maxKeys = 16

/** The routing keys that its messages can have come with; undefined if a binding lets in others than its own. */
const readArrivalKeys = Effect.fnUntraced(function* (rabbit: RabbitMq, { vhost, name }: Queue) {
  const bindings = yield* readBindingsTo(rabbit, { vhost, queue: name })
  if (bindings.length > maxKeys) return undefined
  for (const { source, routing_key: key } of bindings) {
    const type = isAddressable(source) ? (yield* readExchange(rabbit, vhost, source))?.type : undefined
    if (type !== "direct" && (type !== "topic" || /[*#]/.test(key))) return undefined
  }
  return [...new Set([name, ...bindings.map(({ routing_key }) => routing_key)])]
})

/** Undefined only if its dead letters are sure to reach no other queue. */
export const findDeadLetterRoute = Effect.fnUntraced(function* (rabbit: RabbitMq, queue: Queue) {
  const { dead_letter_exchange: exchange, dead_letter_routing_key: key } = limitsOf(queue)
  if (exchange === undefined) return undefined
  // Unless the queue sets a key, a dead letter keeps its own.
  const keys = key === undefined ? yield* readArrivalKeys(rabbit, queue) : [key]
  if (exchange === "" && keys === undefined) return { targets: [], isChosenByMessage: true }
  const message = { keys, headers: undefined }
  const { queues, possibleQueues, visits } = yield* walk(rabbit, queue.vhost, exchange, message)
  const targets = [...queues, ...possibleQueues].filter((name) => key !== undefined || name !== queue.name)
  const mayLeadOn = targets.length > 0 || visits.some(({ isUnderstood }) => !isUnderstood)
  return mayLeadOn ? ({ targets, isChosenByMessage: false } satisfies DeadLetterRoute) : undefined
})

/** Enough for a ladder of delays. */
const maxQueuesFollowed = 32

const hasReceivedLately = ({ messages, message_stats }: Queue) =>
  Boolean(messages) || riseOver(timelineOf(message_stats).delivered, Infinity) > 0

/**
 * Whether the route ends at a queue that somebody consumes from, perhaps after further delays. That tells a delay queue
 * from a work queue that has lost its consumers, and whose messages expire into a queue of failures. Once messages have
 * expired, the route must also show them: a binding that may match need not.
 */
export const reachesConsumers = Effect.fnUntraced(function* (
  rabbit: RabbitMq,
  vhost: string,
  route: DeadLetterRoute,
  haveExpired: boolean,
) {
  if (route.isChosenByMessage) return true
  let isConsumed = false
  let hasReceived = !haveExpired
  // A Set's iterator also gives what is added on the way.
  const names = new Set(route.targets)
  for (const name of names.values().filter(isAddressable).take(maxQueuesFollowed)) {
    const target = yield* undefinedIfMissing(readQueue(rabbit, { vhost, queue: name }, samplesQuery))
    if (target?.consumers === undefined) continue
    const onward = wasNeverConsumed(target) ? yield* findDeadLetterRoute(rabbit, target) : undefined
    if (onward?.isChosenByMessage) return true
    isConsumed ||= !wasNeverConsumed(target)
    hasReceived ||= hasReceivedLately(target)
    if (isConsumed && hasReceived) return true
    for (const next of onward?.targets ?? []) names.add(next)
  }
  return false
})
