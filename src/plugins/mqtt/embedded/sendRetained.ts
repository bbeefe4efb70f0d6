// Gives new subscriptions their retained messages. A persistent session's go through its queue, to be sent again.
import { setImmediate as nextTurn } from "node:timers/promises"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { Message, QoS } from "../MqttBroker.ts"
import { scanTurn } from "../Turn.ts"
import type { Intake } from "./intake.ts"
import type { Link } from "./Link.ts"
import type { Retained } from "./Retained.ts"
import type { Queue, Queues } from "./stored/Queues.ts"

interface Receiver {
  readonly mayReceive: (message: Message) => boolean
  /** Ends the connection. */
  readonly fail: () => void
}

export type SendRetained = Effect.Success<ReturnType<typeof makeSendRetained>>

export const makeSendRetained = Effect.fnUntraced(function* (
  retained: Retained["Service"],
  queues: Queues,
  intake: Intake,
) {
  const fork = yield* FiberSet.makeRuntime()

  /** Says whether the queue took the topic's message. It doesn't wait for the disk, so that many share a commit. */
  const enqueue = (queue: Queue, seen: Message, maxQoS: QoS, onLost: () => void) =>
    new Promise<boolean>((resolve) => {
      const push = Effect.suspend(() => {
        // Read as it takes its place, so that it never follows a newer one of its topic.
        const message = retained.newest(seen.topic)
        if (message === undefined || message.qos === 0 || !queues.hasRoom(queue, message)) return Effect.void
        resolve(true)
        return Effect.promise(() => queues.push(message, new Map([[queue, maxQoS]])).catch(onLost))
      })
      fork(Effect.ignore(intake.admit({ ...seen, retain: false }, push))).addObserver(() => resolve(false))
    })

  /** Half of the ids and of the queue are left for live messages, which can't wait. */
  const mustWait = ({ outlet, packetIds, session }: Link) =>
    outlet.isBehind || packetIds.isHalfUsed || (session !== undefined && queues.isHalfFull(session))

  const sendTopic = async (link: Link, topic: string, maxQoS: QoS, { mayReceive, fail }: Receiver) => {
    const oweAgain = () => void link.retainedBacklog.filters.set(topic, maxQoS)
    let message = retained.message(topic)
    if (link.session !== undefined && message !== undefined && Math.min(message.qos, maxQoS) > 0) {
      const onLost = () => {
        oweAgain()
        fail()
      }
      if (await enqueue(link.session, message, maxQoS, onLost)) return
      if (!link.outlet.isOpen) return oweAgain()
      // With no room to store it, sending it once is better than dropping it.
      message = retained.message(topic)
    }
    if (message && mayReceive(message)) link.send(message, Math.min(message.qos, maxQoS) as QoS)
  }

  const sendBacklog = async (link: Link, receiver: Receiver) => {
    link.isSendingRetained = true
    while (link.outlet.isOpen) {
      if (mustWait(link)) {
        await link.outlet.progress()
        continue
      }
      const next = link.retainedBacklog.take(retained)
      if (next === undefined) break
      const [topic, maxQoS] = next
      if (maxQoS !== undefined) await sendTopic(link, topic, maxQoS, receiver)
      if (scanTurn.isOver()) await nextTurn()
    }
    link.isSendingRetained = false
  }

  return (link: Link, receiver: Receiver): void => {
    if (!link.isSendingRetained && !link.retainedBacklog.isEmpty)
      sendBacklog(link, receiver).catch(receiver.fail)
  }
})
