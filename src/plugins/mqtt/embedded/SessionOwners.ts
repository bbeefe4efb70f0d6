interface Session {
  readonly owner: string
  connections: number
  persistent: boolean
}

/**
 * Ties each client id to the identity that uses it. MQTT itself hands a session, with its queued messages, to
 * whoever names its id, and disconnects the holder.
 */
export class SessionOwners {
  readonly #sessions = new Map<string, Session>()

  constructor(stored: Iterable<{ readonly clientId: string; readonly owner: string }>) {
    for (const { clientId, owner } of stored)
      this.#sessions.set(clientId, { owner, connections: 0, persistent: true })
  }

  /**
   * Gives a function to call when the connection ends, or nothing if the id is someone else's.
   */
  claim(clientId: string, owner: string, persistent: boolean): (() => void) | undefined {
    const session = this.#sessions.get(clientId) ?? { owner, connections: 0, persistent }
    if (session.owner !== owner) return undefined
    session.connections++
    session.persistent = persistent
    this.#sessions.set(clientId, session)
    return () => {
      const isCurrent = this.#sessions.get(clientId) === session
      if (--session.connections === 0 && !session.persistent && isCurrent) this.#sessions.delete(clientId)
    }
  }

  /** Frees an id. Its stored session must go first, or the next to use the id would inherit it. */
  release(clientId: string): void {
    this.#sessions.delete(clientId)
  }

  ownerOf(clientId: string): string | undefined {
    return this.#sessions.get(clientId)?.owner
  }

  idsOf(owner: string): Array<string> {
    return [...this.#sessions].filter(([, session]) => session.owner === owner).map(([clientId]) => clientId)
  }
}
