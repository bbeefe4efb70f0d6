/** A Map that forgets its oldest entry rather than grow past its capacity. */
export const boundedMap = <Key, Value>(capacity: number) => {
  const entries = new Map<Key, Value>()
  return {
    get: (key: Key) => entries.get(key),
    set: (key: Key, value: Value) => {
      entries.delete(key)
      entries.set(key, value)
      if (entries.size > capacity) entries.delete(entries.keys().next().value as Key)
    },
  }
}
