/** The last part of a limit is kept for logins that hold less than that, so that one login can't shut out the rest. */
export const reservedShare = 0.1

/** How much of something each login holds. */
export class Holdings {
  readonly #byOwner = new Map<string, number>()

  of(owner: string): number {
    return this.#byOwner.get(owner) ?? 0
  }

  add(owner: string, amount: number): void {
    const held = this.of(owner) + amount
    if (held === 0) this.#byOwner.delete(owner)
    else this.#byOwner.set(owner, held)
  }
}
