// For entries that come and go with every call. A Set or Map that does so keeps outgrowing its table, and each old
// table points to the next. Once one is in V8's old space, that chain keeps every finished call alive until a full collection.

export interface Link<A> {
  readonly value: A
  previous: Link<A> | undefined
  next: Link<A> | undefined
  isListed: boolean
}

export class LinkedList<A> {
  #first: Link<A> | undefined
  #last: Link<A> | undefined
  #size = 0

  get first(): Link<A> | undefined {
    return this.#first
  }

  get size(): number {
    return this.#size
  }

  append(value: A): Link<A> {
    const link: Link<A> = { value, previous: this.#last, next: undefined, isListed: true }
    if (this.#last === undefined) this.#first = link
    else this.#last.next = link
    this.#size++
    return (this.#last = link)
  }

  /** False if it was removed before. */
  remove(link: Link<A>): boolean {
    const { previous, next, isListed } = link
    if (!isListed) return false
    if (previous === undefined) this.#first = next
    else previous.next = next
    if (next === undefined) this.#last = previous
    else next.previous = previous
    link.previous = link.next = undefined
    link.isListed = false
    this.#size--
    return true
  }

  /** A copy, oldest first, so that the list may change while it is gone through. */
  values(): Array<A> {
    const values: Array<A> = []
    for (let link = this.#first; link !== undefined; link = link.next) values.push(link.value)
    return values
  }
}
