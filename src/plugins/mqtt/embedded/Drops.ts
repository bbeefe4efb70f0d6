export type DropReason = "queue_full" | "expired" | "slow_subscriber"

const maxNamedClients = 20

/** Counts the messages that a limit kept from a subscriber. */
export class Drops {
  readonly totals: Record<DropReason, number> = { queue_full: 0, expired: 0, slow_subscriber: 0 }
  /** The last clients that lost a message. */
  readonly clientIds = new Set<string>()
  lastAt = -Infinity
  readonly #now: () => number

  constructor(now: () => number) {
    this.#now = now
  }

  add(reason: DropReason, clientId: string, count = 1): void {
    if (count === 0) return
    this.totals[reason] += count
    this.lastAt = this.#now()
    this.clientIds.add(clientId)
    if (this.clientIds.size > maxNamedClients)
      this.clientIds.delete(this.clientIds.values().next().value ?? "")
  }
}
