import type { AedesPublishPacket, Client } from "aedes"

const lastForwarded = new WeakMap<Client, number>()

/**
 * Drops the extra copies that overlapping subscriptions make. aedes's own test drops any message
 * numbered below the last, which loses a QoS 1 message that a QoS 0 one overtakes while it is stored.
 * The copies of one message come together, so only a repeat of the last number is a copy.
 */
export const isFirstCopy = (client: Client, { brokerId, brokerCounter }: AedesPublishPacket): boolean => {
  if (!brokerId) return true
  ;(client as Client & { duplicates: Record<string, number> }).duplicates[brokerId] = 0
  if (lastForwarded.get(client) === brokerCounter) return false
  lastForwarded.set(client, brokerCounter)
  return true
}
