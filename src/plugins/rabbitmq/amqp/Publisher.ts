// Publishes over one connection. A message has a channel to itself until it is confirmed, so a return or a channel
// error can only be its own.
import type { ChannelModel, ConfirmChannel, Options } from "amqplib"
import { type Link, LinkedList } from "../../../lib/LinkedList.ts"

export interface Outgoing {
  readonly exchange: string
  readonly routingKey: string
  readonly content: Buffer
  readonly options: Options.Publish
}

export type Outcome =
  | { readonly kind: "confirmed" | "unroutable" | "nacked" | "blocked" }
  /** A channel or the connection failed. */
  | { readonly kind: "failed"; readonly error: Error }

export interface Job {
  readonly message: Outgoing
  readonly settle: (outcome: Outcome) => void
  /** Set once the message has been sent. */
  channel?: ConfirmChannel
  /** Its place among those that wait for a channel. */
  place?: Link<Job>
  isReturned?: boolean
}

const maxChannels = 32

/** What the broker read before it stopped reading is still confirmed. */
const blockedGraceMs = 500

export class Publisher {
  readonly #connection: ChannelModel
  readonly #waiting = new LinkedList<Job>()
  /** Every open channel, with the job that it has sent. */
  readonly #sent = new Map<ConfirmChannel, Job | undefined>()
  #idle: Array<ConfirmChannel> = []
  #channelCount = 0
  #openingCount = 0
  #isBlocked = false
  #closedBy: Error | undefined

  constructor(connection: ChannelModel) {
    this.#connection = connection
    connection.on("blocked", () => {
      this.#isBlocked = true
      this.#settleWaiting({ kind: "blocked" })
      setTimeout(() => this.#isBlocked && this.#settleSent({ kind: "blocked" }), blockedGraceMs).unref()
    })
    connection.on("unblocked", () => (this.#isBlocked = false))
    connection.on("close", (error: Error = new Error("the connection was closed")) => {
      this.#closedBy = error
      this.#settleWaiting({ kind: "failed", error })
      this.#settleSent({ kind: "failed", error })
    })
  }

  submit(job: Job): void {
    if (this.#closedBy) return job.settle({ kind: "failed", error: this.#closedBy })
    if (this.#isBlocked) return job.settle({ kind: "blocked" })
    job.place = this.#waiting.append(job)
    this.#advance()
  }

  /** A job that is still waiting is never sent. A sent one's channel is given up, since no confirm may ever come. */
  abandon(job: Job): void {
    if (job.place) this.#waiting.remove(job.place)
    if (job.channel === undefined || this.#sent.get(job.channel) !== job) return
    this.#sent.delete(job.channel)
    job.channel.close().catch(() => {})
  }

  #advance() {
    for (let next = this.#waiting.first; next; next = this.#waiting.first) {
      const channel = this.#idle.pop()
      if (channel === undefined) break
      this.#waiting.remove(next)
      this.#send(channel, next.value)
    }
    while (this.#openingCount < this.#waiting.size && this.#channelCount < maxChannels) void this.#open()
  }

  #send(channel: ConfirmChannel, job: Job) {
    const { exchange, routingKey, content, options } = job.message
    try {
      channel.publish(exchange, routingKey, content, options)
    } catch (error) {
      this.#idle.push(channel)
      return job.settle({ kind: "failed", error: error as Error })
    }
    job.channel = channel
    this.#sent.set(channel, job)
  }

  async #open() {
    this.#channelCount++
    this.#openingCount++
    try {
      this.#adopt(await this.#connection.createConfirmChannel())
      this.#openingCount--
      this.#advance()
    } catch (error) {
      this.#openingCount--
      // Under a broker's lower `channel_max`, the channels that did open serve the rest.
      if (--this.#channelCount === 0) this.#settleWaiting({ kind: "failed", error: error as Error })
    }
  }

  #adopt(channel: ConfirmChannel) {
    const take = () => {
      const job = this.#sent.get(channel)
      if (job !== undefined) this.#sent.set(channel, undefined)
      return job
    }
    const answer = (kind: "confirmed" | "nacked") => {
      const job = take()
      if (job === undefined) return
      this.#idle.push(channel)
      this.#advance()
      job.settle({ kind: job.isReturned ? "unroutable" : kind })
    }
    channel.on("ack", () => answer("confirmed")).on("nack", () => answer("nacked"))
    channel.on("return", () => {
      const job = this.#sent.get(channel)
      if (job) job.isReturned = true
    })
    // amqplib is still closing the channel when it reports these.
    channel.on("error", (error) => {
      const job = take()
      queueMicrotask(() => job?.settle({ kind: "failed", error }))
    })
    channel.on("close", () => {
      this.#idle = this.#idle.filter((each) => each !== channel)
      if (this.#sent.get(channel) === undefined) this.#sent.delete(channel)
      this.#channelCount--
      queueMicrotask(() => this.#advance())
    })
    this.#idle.push(channel)
  }

  #settleWaiting(outcome: Outcome) {
    const jobs = this.#waiting.values()
    for (const job of jobs) this.abandon(job)
    for (const job of jobs) job.settle(outcome)
  }

  #settleSent(outcome: Outcome) {
    for (const job of [...this.#sent.values()].filter((each) => each !== undefined)) {
      this.abandon(job)
      job.settle(outcome)
    }
  }
}
