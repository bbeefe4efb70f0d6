/** Committing this many rows takes a few milliseconds. */
export const maxRowsPerCommit = 500
/** A payload of this size takes about as long to write as a row. */
export const bytesPerRow = 4096
const maxWaitingRows = 4 * maxRowsPerCommit

interface Entry {
  readonly rows: number
  readonly change: () => unknown
  readonly resolve: (result: never) => void
  readonly reject: (cause: unknown) => void
}

type Commit = (change: () => Array<unknown>) => Promise<Array<unknown>>

/** Commits changes in order, and few enough at a time that no commit holds the event loop. */
export class Journal {
  readonly #commit: Commit
  #waiting: Array<Entry> = []
  #waitingRows = 0
  #running: Promise<void> | undefined

  constructor(commit: Commit) {
    this.#commit = commit
  }

  /** Resolves once the change is on disk. `rows` is about how many it touches. */
  write<A>(rows: number, change: () => A): Promise<A> {
    return new Promise<A>((resolve, reject) => {
      this.#waiting.push({ rows, change, resolve, reject })
      this.#waitingRows += rows
      this.#running ??= this.#run()
    })
  }

  /** Resolves once few enough changes wait that more may be asked for. */
  async caughtUp(): Promise<void> {
    if (this.#waitingRows > maxWaitingRows) await this.write(0, () => {})
  }

  /** Resolves once nothing waits. */
  async settled(): Promise<void> {
    await this.#running
  }

  #take() {
    let rows = 0
    const last = this.#waiting.findIndex((entry) => (rows += entry.rows) >= maxRowsPerCommit)
    this.#waitingRows = last < 0 ? 0 : this.#waitingRows - rows
    return this.#waiting.splice(0, last < 0 ? Infinity : last + 1)
  }

  async #run() {
    while (this.#waiting.length > 0) {
      let batch: Array<Entry> = []
      try {
        // Taken as late as possible, so that a burst shares its first commit.
        const results = await this.#commit(() => (batch = this.#take()).map(({ change }) => change()))
        batch.forEach(({ resolve }, index) => resolve(results[index] as never))
      } catch (cause) {
        this.#waitingRows = 0
        // Later changes may build on the ones that failed.
        for (const { reject } of [...batch, ...this.#waiting.splice(0)]) reject(cause)
      }
    }
    this.#running = undefined
  }
}
