interface Session {
  readonly owner: string | undefined
  connections: number
  persistent: boolean
}

/**
 * Ties each client id to the identity that uses it. MQTT itself hands a session, with its queued messages, to
 * whoever names its id, and disconnects the holder.
 */
export class SessionOwners {
  readonly #sessions = new Map<string, Session>()

  /**
   * Gives a function to call when the connection ends, or nothing if the id is someone else's.
   * Anonymous clients share the owner `undefined`.
   */
  claim(clientId: string, owner: string | undefined, persistent: boolean): (() => void) | undefined {
    const session = this.#sessions.get(clientId) ?? { owner, connections: 0, persistent }
    if (session.owner !== owner) return undefined
    session.connections++
    session.persistent = persistent
    this.#sessions.set(clientId, session)
    return () => {
      if (--session.connections === 0 && !session.persistent) this.#sessions.delete(clientId)
    }
  }
}
