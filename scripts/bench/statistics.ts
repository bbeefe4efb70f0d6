/** The nearest-rank percentile of values sorted in ascending order. */
export const percentile = (sorted: ArrayLike<number>, fraction: number): number =>
  sorted[Math.max(0, Math.ceil(sorted.length * fraction) - 1)] ?? Number.NaN

export const median = (values: ReadonlyArray<number>): number =>
  percentile(Float64Array.from(values).toSorted(), 0.5)
