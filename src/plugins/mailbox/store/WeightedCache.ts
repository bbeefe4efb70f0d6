import { type Link, LinkedList } from "../../../lib/LinkedList.ts"

interface Entry<Key, Value> {
  readonly key: Key
  readonly value: Value
  readonly weight: number
}

/** A cache of values whose sizes differ widely. Past its capacity, it drops those that were set longest ago. */
export class WeightedCache<Key, Value> {
  readonly #links = new Map<Key, Link<Entry<Key, Value>>>()
  readonly #byAge = new LinkedList<Entry<Key, Value>>()
  readonly #capacity: number
  #weight = 0

  constructor(capacity: number) {
    this.#capacity = capacity
  }

  get(key: Key): Value | undefined {
    return this.#links.get(key)?.value.value
  }

  /** The newest value stays, whatever it weighs. */
  set(key: Key, value: Value, weight: number): void {
    this.#unlink(key)
    this.#weight += weight
    while (this.#weight > this.#capacity && this.#byAge.first) this.delete(this.#byAge.first.value.key)
    this.#links.set(key, this.#byAge.append({ key, value, weight }))
  }

  delete(key: Key): void {
    this.#unlink(key)
    this.#links.delete(key)
  }

  #unlink(key: Key): void {
    const link = this.#links.get(key)
    if (link !== undefined && this.#byAge.remove(link)) this.#weight -= link.value.weight
  }
}
