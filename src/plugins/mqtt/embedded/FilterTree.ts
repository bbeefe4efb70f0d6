import type { QoS } from "../MqttBroker.ts"

interface Branch<Holder> {
  children?: Map<string, Branch<Holder>>
  holders?: Map<Holder, QoS>
}

const removeFrom = <Holder>(branch: Branch<Holder>, [level, ...rest]: Array<string>, holder: Holder) => {
  if (level === undefined) return void branch.holders?.delete(holder)
  const child = branch.children?.get(level)
  if (child === undefined) return
  removeFrom(child, rest, holder)
  if (!child.children?.size && !child.holders?.size) branch.children?.delete(level)
}

/** Topic filters by level, so that a topic is tested against all of them in one descent. */
export class FilterTree<Holder> {
  readonly #root: Branch<Holder> = {}

  get isEmpty(): boolean {
    return !this.#root.children?.size
  }

  add(filter: string, holder: Holder, qos: QoS): void {
    let branch = this.#root
    for (const level of filter.split("/")) {
      const child = branch.children?.get(level) ?? {}
      branch.children = (branch.children ?? new Map()).set(level, child)
      branch = child
    }
    branch.holders = (branch.holders ?? new Map()).set(holder, qos)
  }

  remove(filter: string, holder: Holder): void {
    removeFrom(this.#root, filter.split("/"), holder)
  }

  /** Each holder of a filter that selects the topic, with the highest QoS among those filters. */
  match(topic: string): Map<Holder, QoS> {
    const found = new Map<Holder, QoS>()
    for (const holders of this.#holdersOf(topic))
      for (const [holder, qos] of holders) if (qos >= (found.get(holder) ?? 0)) found.set(holder, qos)
    return found
  }

  /** Takes no longer for many holders than for one. */
  hasMatch(topic: string): boolean {
    return !this.isEmpty && this.#holdersOf(topic).length > 0
  }

  #holdersOf(topic: string) {
    const levels = topic.split("/")
    const found: Array<ReadonlyMap<Holder, QoS>> = []
    const collect = (branch: Branch<Holder> | undefined) => {
      if (branch?.holders?.size) found.push(branch.holders)
    }
    const descend = (branch: Branch<Holder> | undefined, depth: number) => {
      if (branch === undefined) return
      const level = levels[depth]
      const takesWildcards = depth > 0 || !topic.startsWith("$")
      if (takesWildcards) collect(branch.children?.get("#"))
      if (level === undefined) return collect(branch)
      descend(branch.children?.get(level), depth + 1)
      if (takesWildcards) descend(branch.children?.get("+"), depth + 1)
    }
    descend(this.#root, 0)
    return found
  }
}
