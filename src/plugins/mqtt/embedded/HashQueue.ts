import * as Effect from "effect/Effect"

/** Hashes share Node's four worker threads with the store's syncs, which a rush of logins must not starve. */
const maxRunning = 2
const maxWaiting = 1000

interface Job {
  readonly start: () => void
  readonly refuse: () => void
}

/**
 * Decides whose password is hashed next. Addresses take turns, and each one's newest login goes first: it is
 * the likeliest to be still wanted, and no backlog can then keep a right login out.
 */
export class HashQueue {
  readonly #byAddress = new Map<string, Array<Job>>()
  #waiting = 0
  #running = 0

  /** Gives nothing if too many wait. An interrupted job that hasn't started never does. */
  run<A>(address: string, hash: () => Promise<A>): Effect.Effect<A | undefined> {
    return Effect.callback<A | undefined>((resume) => {
      const job: Job = {
        refuse: () => resume(Effect.undefined),
        start: () =>
          void hash()
            .then(Effect.succeed, Effect.die)
            .then((outcome) => {
              this.#running--
              this.#startNext()
              resume(outcome)
            }),
      }
      this.#byAddress.set(address, [...(this.#byAddress.get(address) ?? []), job])
      if (++this.#waiting > maxWaiting) this.#refuseOne()
      this.#startNext()
      return Effect.sync(() => this.#remove(address, job))
    })
  }

  #remove(address: string, job: Job | undefined) {
    const jobs = this.#byAddress.get(address) ?? []
    const index = jobs.findLastIndex((other) => other === job)
    if (index < 0) return
    jobs.splice(index, 1)
    this.#waiting--
    if (jobs.length === 0) this.#byAddress.delete(address)
  }

  #refuseOne() {
    const [address, [oldest]] = this.#byAddress
      .entries()
      .reduce((a, b) => (b[1].length > a[1].length ? b : a))
    this.#remove(address, oldest)
    oldest?.refuse()
  }

  #startNext() {
    const [next] = this.#byAddress
    if (next === undefined || this.#running >= maxRunning) return
    const [address, jobs] = next
    const job = jobs.at(-1)
    // To the back of the line.
    this.#byAddress.delete(address)
    this.#byAddress.set(address, jobs)
    this.#remove(address, job)
    this.#running++
    job?.start()
  }
}
