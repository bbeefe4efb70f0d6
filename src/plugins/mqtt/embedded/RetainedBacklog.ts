import type { QoS } from "../MqttBroker.ts"
import type { Retained } from "./Retained.ts"

type Candidates = ReturnType<Retained["Service"]["candidates"]>

/** The retained messages that new subscriptions are still owed. It holds a place among the topics, and no message. */
export class RetainedBacklog {
  /** The filters whose turn has not begun. */
  readonly filters = new Map<string, QoS>()
  #candidates: Candidates | undefined

  get isEmpty(): boolean {
    return this.#candidates === undefined && this.filters.size === 0
  }

  /** The next topic, with no QoS if no filter selects it. Undefined once nothing is owed. */
  take(retained: Retained["Service"]): readonly [topic: string, maxQoS: QoS | undefined] | undefined {
    while (true) {
      const next = this.#candidates?.next()
      if (next?.done === false) return next.value
      this.#candidates = undefined
      if (this.filters.size === 0) return undefined
      this.#candidates = retained.candidates(new Map(this.filters))
      this.filters.clear()
    }
  }
}
