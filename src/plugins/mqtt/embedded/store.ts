import { Readable } from "node:stream"
import type { Aedes } from "aedes"
import * as Effect from "effect/Effect"
import type { Message } from "../MqttBroker.ts"
import { Retained } from "./Retained.ts"

interface Session {
  readonly id: string
}

interface Queued {
  readonly messageId?: number | undefined
}

/** The part of aedes's persistence that we use, which its types leave out. */
interface Persistence {
  storeRetained: () => Promise<void>
  createRetainedStreamCombi: (filters: ReadonlyArray<string>) => Readable
  outgoingClearMessageId: (session: Session, packet: Queued) => Promise<unknown>
  readonly outgoingUpdate: (session: Session, packet: Queued) => Promise<void>
  readonly outgoingStream: (session: Session) => AsyncIterable<Queued>
  readonly cleanSubscriptions: (session: Session) => Promise<void>
  readonly cleanIncoming: (session: Session) => Promise<void>
  readonly subscriptionsByTopic: (topic: string) => Promise<ReadonlyArray<unknown>>
}

export interface Store {
  readonly keep: Retained["Service"]["keep"]
  readonly retained: (...filters: Array<string>) => Iterable<Message>
  /** Whether a persistent session subscribes to the topic, connected or not. */
  readonly hasSession: (topic: string) => Promise<boolean>
  /** Drops a session's subscriptions and queued messages. */
  readonly discard: (clientId: string) => Promise<void>
}

/** No packet on the wire has this id. */
const withheld = -1

/** Opens the broker's store, with our retained messages in place of its own. */
export const openStore = Effect.fnUntraced(function* (
  broker: Aedes,
): Effect.fn.Return<Store, never, Retained> {
  const { persistence } = broker as Aedes & { readonly persistence: Persistence }
  const { keep, matching } = yield* Retained

  function* retained(...filters: Array<string>) {
    for (const filter of filters) {
      for (const { topic, qos, payload } of matching(filter))
        yield { topic, qos, payload: Buffer.from(payload, "base64"), retain: true }
    }
  }
  persistence.createRetainedStreamCombi = (filters) => Readable.from(retained(...filters))
  // aedes asks for this after its PUBACK, so publishers call `keep` before aedes sees the message.
  persistence.storeRetained = () => Promise.resolve()

  // A message that isn't forwarded has no id yet, and aedes would unqueue the first such message, whichever it is.
  const unqueue = persistence.outgoingClearMessageId.bind(persistence)
  persistence.outgoingClearMessageId = (session, packet) => {
    if (packet.messageId !== undefined) return unqueue(session, packet)
    const marked = { ...packet, messageId: withheld }
    // The first fails for a message that was never queued, such as a retained one.
    return Promise.allSettled([persistence.outgoingUpdate(session, marked), unqueue(session, marked)])
  }

  return {
    keep,
    retained,
    hasSession: async (topic) => (await persistence.subscriptionsByTopic(topic)).length > 0,
    discard: async (id) => {
      await persistence.cleanSubscriptions({ id })
      await persistence.cleanIncoming({ id })
      for await (const packet of persistence.outgoingStream({ id })) await unqueue({ id }, packet)
    },
  }
})
