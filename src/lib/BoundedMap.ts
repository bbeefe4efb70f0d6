/** A Map for what may be forgotten: past its capacity, it drops the entry that was set longest ago. */
export class BoundedMap<Key, Value> extends Map<Key, Value> {
  readonly #capacity: number
  // One iterator serves every eviction. A new one would first step over all the slots that were deleted.
  #oldestFirst: Iterator<Key, undefined> | undefined

  constructor(capacity: number) {
    super()
    this.#capacity = capacity
  }

  override set(key: Key, value: Value): this {
    // An iterator that stands still keeps every table that the Map has outgrown alive.
    if (this.delete(key) || this.size < this.#capacity) this.#oldestFirst = undefined
    super.set(key, value)
    if (this.size > this.#capacity) this.delete((this.#oldestFirst ??= this.keys()).next().value as Key)
    return this
  }

  getOrSet(key: Key, make: () => Value): Value {
    let value = this.get(key)
    if (value === undefined) this.set(key, (value = make()))
    return value
  }
}
