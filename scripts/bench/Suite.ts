/** One measured phase of one contender. */
export interface Throughput {
  readonly callsPerSecond: number
  readonly p50Ms: number
  readonly p99Ms: number
  /** The load generator's CPU time as a share of one core. Near 1, it is the bottleneck. */
  readonly generatorCpu: number
}

/** A figure of ours beside the peer's, if there is one. */
export interface Comparison {
  readonly label: string
  readonly ours: number
  readonly peer?: number
  /** A bound on ours divided by the peer's. */
  readonly target?: { readonly atLeast: number } | { readonly atMost: number } | undefined
}

/** The default export of each file in `suites/`. */
export type Suite = () => Promise<ReadonlyArray<Comparison>>
