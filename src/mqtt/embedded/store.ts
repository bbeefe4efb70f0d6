import { Readable } from "node:stream"
import type { Aedes } from "aedes"
import type { Message } from "../MqttBroker.ts"
import { matches } from "../topics.ts"

/** The part of aedes's persistence that we use, which its types leave out. */
interface Persistence {
  readonly createRetainedStream: (filter: string) => AsyncIterable<Message>
  createRetainedStreamCombi: (filters: ReadonlyArray<string>) => Readable
  readonly subscriptionsByTopic: (topic: string) => Promise<ReadonlyArray<unknown>>
}

export interface Store {
  readonly retained: (...filters: Array<string>) => AsyncIterable<Message>
  /** Whether a persistent session subscribes to the topic, connected or not. */
  readonly hasSession: (topic: string) => Promise<boolean>
}

/**
 * Opens the broker's store, and corrects its search for retained messages for the broker's own clients too:
 * as shipped, `+` misses an empty level and a leading wildcard matches `$` topics.
 */
export const openStore = (broker: Aedes): Store => {
  const { persistence } = broker as Aedes & { readonly persistence: Persistence }

  async function* retained(...filters: Array<string>) {
    for (const filter of filters) {
      for await (const message of persistence.createRetainedStream(filter.replace(/\+.*/s, "#"))) {
        if (matches(filter, message.topic)) yield message
      }
    }
  }
  persistence.createRetainedStreamCombi = (filters) => Readable.from(retained(...filters))

  return { retained, hasSession: async (topic) => (await persistence.subscriptionsByTopic(topic)).length > 0 }
}
