export interface Broker {
  readonly url: string
  readonly port: number
  /** The current process; it changes with each `start`. */
  readonly pid: number
  /** The broker's output, across restarts. */
  log(): string
  stop(): Promise<void>
  /** Brings a stopped broker back on the same port. */
  start(): Promise<void>
}

/** What `npm run brokers` and the test set-up need from a broker: `NAME/launcher.ts` exports it as `launcher`. */
export interface Launcher {
  /** The command that installs the broker when `obtain` cannot. */
  readonly installCommand: string
  /** Finds the broker, or fetches it into the cache without root. Rejects with the reason if it can't. */
  obtain(): Promise<unknown>
  /** Starts the broker on its usual loopback port, with sample data. */
  startSample(): Promise<Pick<Broker, "url">>
}
