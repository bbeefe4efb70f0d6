// Publishers and consumers as applications write them, for the cases that a diagnosis must tell apart.
import { setTimeout as sleep } from "node:timers/promises"

/** One queue's clients. `stop` ends them all. */
export const clientsOf = (stage, queue) => {
  const stopped = new AbortController()
  const channels = []
  const every = (ms, work) => {
    const timer = setInterval(work, ms)
    stopped.signal.addEventListener("abort", () => clearInterval(timer))
  }
  const open = async () => {
    const channel = await stage.connection.createChannel()
    channels.push(channel)
    return channel
  }
  return {
    send: (count, options?) => stage.send(queue, count, options),
    /** Keeps its rate however late the timer fires. */
    async produce(perSecond, options?) {
      const channel = await open()
      const startedAt = Date.now()
      let sent = 0
      every(100, () => {
        for (; sent < ((Date.now() - startedAt) * perSecond) / 1000; sent++)
          channel.sendToQueue(queue, Buffer.from("order"), options)
      })
    },
    trickle: (everyMs) => every(everyMs, () => stage.send(queue, 1)),
    /** Handles one message at a time. `outcome` is "ack", "requeue", "reject" or "hang". */
    async consume({ prefetch = 10, isGlobal = false, delayMs = 0, outcome = () => "ack", ...options } = {}) {
      const channel = await open()
      await channel.prefetch(prefetch, isGlobal)
      let turn = Promise.resolve()
      let count = 0
      const handle = async (message) => {
        if (stopped.signal.aborted) return
        if (delayMs > 0) await sleep(delayMs)
        const chosen = outcome(message, count++)
        if (stopped.signal.aborted || chosen === "hang" || options.noAck) return
        if (chosen === "ack") channel.ack(message)
        else channel.reject(message, chosen === "requeue")
      }
      await channel.consume(queue, (message) => (turn = turn.then(() => handle(message))), options)
    },
    /** Consumers on one channel. Each is a queue's name, and how long it takes for a message; Infinity hangs. */
    async shareChannel(prefetch, ...consumers) {
      const channel = await open()
      await channel.prefetch(prefetch)
      for (const [name, delayMs] of consumers)
        await channel.consume(name, async (message) => {
          if (delayMs === Infinity) return
          await sleep(delayMs)
          if (!stopped.signal.aborted) channel.ack(message)
        })
    },
    /** Acknowledges at once, except that messages of this type are requeued after a while. */
    async retryForever(type, afterMs) {
      const channel = await open()
      await channel.prefetch(10)
      await channel.consume(queue, async (message) => {
        const fails = message.properties.type === type
        if (fails) await sleep(afterMs)
        if (stopped.signal.aborted) return
        if (fails) channel.reject(message, true)
        else channel.ack(message)
      })
    },
    /** A consumer that dies on its first messages, and is started again and again. */
    async crash(everyMs) {
      const start = async () => {
        const channel = await stage.connection.createChannel()
        await channel.prefetch(5)
        await new Promise((resolve) => channel.consume(queue, resolve))
        await channel.close()
      }
      await start()
      every(everyMs, start)
    },
    async poll(everyMs) {
      const channel = await open()
      every(everyMs, async () => {
        for (let message; !stopped.signal.aborted && (message = await channel.get(queue).catch(() => false));)
          if (!stopped.signal.aborted) channel.ack(message)
      })
    },
    async stop() {
      stopped.abort()
      await Promise.all(channels.splice(0).map((channel) => channel.close()))
    },
  }
}

export const hang = () => "hang"

export const deadLetterTo = (queue) => ({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue })
