import * as Effect from "effect/Effect"

/** Turns the offset nearest to a time, which is what older brokers give, into the first at or after it. */
export const firstAtOrAfter = Effect.fnUntraced(function* <E>(
  time: number,
  nearest: bigint,
  storeTimeAt: (offset: bigint) => Effect.Effect<number | null, E>,
) {
  const stored = yield* storeTimeAt(nearest)
  if (stored === null || stored > time) return nearest
  if (stored < time) return nearest + 1n

  // Any of the messages of that millisecond may have been picked: search back for the first.
  // The stride doubles until it overshoots, and then halves.
  let first = nearest
  let stride = 1n
  let isGrowing = true
  while (stride > 0n) {
    if ((yield* storeTimeAt(first - stride)) === time) first -= stride
    else isGrowing = false
    stride = isGrowing ? stride * 2n : stride / 2n
  }
  return first
})
