import type { Aedes } from "aedes"

/** What aedes's types leave out. */
interface Persistence {
  outgoingEnqueueCombi: (to: ReadonlyArray<{ readonly clientId: string }>, packet: object) => Promise<void>
  outgoingClearMessageId: (client: { readonly id: string }, packet: object) => Promise<unknown>
}

/** Follows the queues of persistent sessions. Call it before anything else wraps the persistence. */
export const watchQueues = (broker: Aedes) => {
  const { persistence } = broker as Aedes & { readonly persistence: Persistence }
  const lengths = new Map<string, number>()
  const stored = new WeakSet<object>()

  const change = (id: string, by: number) => {
    const length = (lengths.get(id) ?? 0) + by
    if (length > 0) lengths.set(id, length)
    else lengths.delete(id)
  }

  const enqueue = persistence.outgoingEnqueueCombi.bind(persistence)
  persistence.outgoingEnqueueCombi = (to, packet) => {
    if (to.length > 0) stored.add(packet)
    for (const { clientId } of to) change(clientId, 1)
    return enqueue(to, packet)
  }

  const dequeue = persistence.outgoingClearMessageId.bind(persistence)
  persistence.outgoingClearMessageId = async (client, packet) => {
    const removed = await dequeue(client, packet)
    if (removed !== undefined) change(client.id, -1)
    return removed
  }

  return { lengths, wasQueued: (packet: object) => stored.has(packet) }
}
