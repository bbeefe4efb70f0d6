// rabbitmq_trace_route, against what the broker does with real publishes.
import fc from "fast-check"
import { describe, expect, it, vi } from "vitest"
import { matchesTopic } from "../../src/plugins/rabbitmq/routing/match.ts"
import { describeWithBroker } from "../support/brokers.ts"
import { versions, withRabbitMq } from "./support.ts"

vi.setConfig({ testTimeout: 120_000 })

const keyOf = (...words) =>
  fc.array(fc.constantFrom(...words), { maxLength: 3 }).map((chosen) => chosen.join("."))
const [routingKey, bindingKey] = [keyOf("a", "a", "b", "", "*"), keyOf("a", "b", "", "*", "#", "#")]

const value = fc.constantFrom(1, "1", 1.5, true, "true", "", 70_000)
const tableOf = (values) => fc.dictionary(fc.constantFrom("p", "q", "x-r"), values, { maxKeys: 3 })
const bindingArguments = fc
  .tuple(
    tableOf(fc.oneof({ arbitrary: value, weight: 3 }, fc.constant(null))),
    fc.constantFrom(undefined, "all", "any", "all-with-x", "any-with-x"),
  )
  .map(([table, mode]) => ({ ...table, ...(mode && { "x-match": mode }) }))

const [exchangeCount, queueCount] = [5, 5]
const indexBelow = (count) => fc.nat(count - 1)
// The alternate may be one past the last, which doesn't exist.
const alternate = fc.option(indexBelow(exchangeCount + 1), { nil: undefined, freq: 2 })

const topology = fc.record({
  exchanges: fc.array(
    fc.record({
      type: fc.constantFrom("direct", "topic", "topic", "fanout", "headers", "headers"),
      byArgument: alternate,
      byPolicy: alternate,
    }),
    { minLength: exchangeCount, maxLength: exchangeCount },
  ),
  bindings: fc.array(
    fc.record({
      from: indexBelow(exchangeCount),
      to: indexBelow(queueCount),
      toQueue: fc.constantFrom(true, true, false),
      key: bindingKey,
      args: bindingArguments,
    }),
    { minLength: 8, maxLength: 18, size: "max" },
  ),
  messages: fc.array(
    fc.record({
      from: indexBelow(exchangeCount),
      key: routingKey,
      headers: tableOf(value),
      copies: fc.dictionary(fc.constantFrom("CC", "BCC"), fc.array(routingKey, { maxLength: 1 })),
    }),
    { minLength: 25, maxLength: 25 },
  ),
})

describe("a topic pattern", () => {
  const byDefinition = ([first, ...rest], words) => {
    if (first === undefined) return words.length === 0
    if (first === "#") return [...words, ""].some((_, skipped) => byDefinition(rest, words.slice(skipped)))
    return words.length > 0 && [words[0], "*"].includes(first) && byDefinition(rest, words.slice(1))
  }
  const wordsOf = (...words) => fc.array(fc.constantFrom(...words), { maxLength: 7 })

  it("matches as its definition says", () =>
    fc.assert(
      fc.property(wordsOf("a", "b", "*", "#"), wordsOf("a", "b"), (pattern, words) => {
        expect(matchesTopic(pattern.join("."), words.join("."))).toBe(byDefinition(pattern, words))
      }),
      { seed: 1, numRuns: 3000 },
    ))

  it("ends on the longest run of wildcards", () => {
    expect(matchesTopic(`${"#.".repeat(127)}b`, `${"a.".repeat(127)}a`)).toBe(false)
    expect(matchesTopic(`${"#.a.".repeat(63)}b`, `${"a.".repeat(127)}b`)).toBe(true)
  })
})

describeWithBroker("rabbitmq", "rabbitmq_trace_route", () => {
  describe.concurrent.for(versions)("on RabbitMQ %s", (version) => {
    const rabbit = withRabbitMq("routing", { version })
    const trace = (exchange, routing_key = "", headers = {}) =>
      rabbit.call("trace_route", { exchange, routing_key, headers })

    const setAlternatePolicy = (exchange, name) =>
      rabbit.stage.manage("PUT", ["policies", rabbit.vhost, exchange], {
        pattern: `^${exchange}$`,
        "apply-to": "exchanges",
        definition: { "alternate-exchange": name },
      })

    /** Publishes each message, and gives the queues that it reached. */
    const deliver = async (queues, messages) => {
      const { channel } = rabbit.stage
      for (const [index, { exchange, key, headers }] of messages.entries())
        channel.publish(exchange, key, Buffer.from(String(index)), { headers })
      await channel.waitForConfirms()
      const reached = messages.map(() => [])
      for (const queue of queues)
        for (let got; (got = await channel.get(queue, { noAck: true }));)
          reached[Number(got.content)].push(queue)
      return reached
    }

    const expectAgreement = async (queues, messages) => {
      const routes = await Promise.all(messages.map((each) => trace(each.exchange, each.key, each.headers)))
      const reached = await deliver(queues, messages)
      for (const [index, route] of routes.entries()) {
        const outcome = reached[index].length > 0 ? "routed" : "unroutable"
        expect(route, JSON.stringify(messages[index])).toMatchObject({ outcome, queues: reached[index] })
        expect("reason" in route).toBe(outcome === "unroutable")
      }
      return routes.map(({ outcome }) => outcome)
    }

    const numRuns = Number(process.env.ROUTING_TOPOLOGIES ?? 6)

    it("agrees with publishes over seeded topologies", async () => {
      const { channel, declare } = rabbit.stage
      const queues = Array.from({ length: queueCount }, (_, index) => `q${index}`)
      for (const queue of queues) await declare(queue)
      const outcomes = []
      for (const [run, { exchanges, bindings, messages }] of fc
        .sample(topology, { seed: 20, numRuns })
        .entries()) {
        const named = (index) => `t${run}-${index}`
        for (const [index, { type, byArgument, byPolicy }] of exchanges.entries()) {
          const alternateExchange = byArgument === undefined ? undefined : named(byArgument)
          await channel.assertExchange(named(index), type, { alternateExchange })
          if (byPolicy !== undefined) await setAlternatePolicy(named(index), named(byPolicy))
        }
        for (const { from, to, toQueue, key, args } of bindings)
          await (toQueue
            ? channel.bindQueue(queues[to], named(from), key, args)
            : channel.bindExchange(named(to), named(from), key, args))
        const published = messages.map(({ from, key, headers, copies }) => ({
          exchange: named(from),
          key,
          headers: { ...headers, ...copies },
        }))
        outcomes.push(...(await expectAgreement(queues, published)))
      }
      for (const outcome of ["routed", "unroutable"])
        expect(outcomes.filter((each) => each === outcome).length).toBeGreaterThan(outcomes.length / 10)
    })

    it("agrees on the default exchange, also as an alternate", async () => {
      const queues = ["d 1", "d/2"]
      for (const queue of queues) await rabbit.stage.declare(queue)
      await rabbit.stage.channel.assertExchange("to-default", "direct", {
        arguments: { "alternate-exchange": "" },
      })
      await expectAgreement(queues, [
        { exchange: "", key: "d 1" },
        { exchange: "", key: "" },
        { exchange: "", key: "absent" },
        { exchange: "", key: "absent", headers: { CC: ["d 1"], BCC: ["d/2", "d 1"] } },
        { exchange: "to-default", key: "d 1" },
      ])
      const byApiName = await rabbit.call("trace_route", { exchange: "amq.default", routing_key: "d 1" })
      expect(byApiName.queues).toEqual(["d 1"])
    })

    it("passes through an internal exchange, but can't start there", async () => {
      const { channel, declare, connection } = rabbit.stage
      await declare("inside")
      await channel.assertExchange("outer", "fanout")
      await channel.assertExchange("inner", "fanout", { internal: true })
      await channel.bindExchange("inner", "outer", "")
      await channel.bindQueue("inside", "inner", "")
      expect(await expectAgreement(["inside"], [{ exchange: "outer", key: "" }])).toEqual(["routed"])
      expect(await trace("inner")).toMatchObject({
        outcome: "refused",
        reason: expect.stringContaining("internal"),
      })
      const doomed = await connection.createChannel()
      const failure = new Promise((resolve) => doomed.on("error", resolve))
      doomed.publish("inner", "", Buffer.from(""))
      expect(await failure).toMatchObject({ code: 403 })
    })

    it("says why no queue is reached", async () => {
      const { channel, declare } = rabbit.stage
      await declare("billing")
      await channel.assertExchange("shop", "topic", { alternateExchange: "gone" })
      await channel.bindQueue("billing", "shop", "order.*")
      expect(await trace("shop", "order.eu.paid")).toMatchObject({
        reason:
          'the exchange "shop" has no binding that matches the routing key, so its alternate is tried; the exchange "gone" does not exist',
        steps: [{ unmatched: [{ queue: "billing", routing_key: "order.*" }], alternate_exchange: "gone" }],
      })
      await channel.assertExchange("loop", "fanout")
      await channel.bindExchange("loop", "loop", "")
      expect((await trace("loop")).reason).toContain("cycle")
      expect((await trace("amq.match")).reason).toContain("has no bindings")
    })

    it("doesn't guess at an exchange type that it can't model", async () => {
      const { channel, declare } = rabbit.stage
      await Promise.all(["lucky", "spare"].map((queue) => declare(queue)))
      await channel.assertExchange("fallback", "fanout")
      await channel.bindQueue("spare", "fallback", "")
      await channel.assertExchange("dice", "x-random", { alternateExchange: "fallback" })
      await channel.bindQueue("lucky", "dice", "other")
      expect(await trace("dice", "key")).toMatchObject({
        outcome: "unknown",
        reason: expect.stringContaining('"x-random"'),
        queues: [],
        possible_queues: ["lucky", "spare"],
      })
    })

    it.for([
      [{ exchange: "amq.topics" }, "not_found", 'did you mean "amq.topic"'],
      [{ exchange: "", vhost: "absent" }, "not_found", "no vhost"],
      [{ exchange: "amq.topic", vhost: "absent" }, "not_found", "no vhost"],
      [{ exchange: ".." }, "invalid_arguments", "exchange"],
      [{ exchange: "", routing_key: "é".repeat(128) }, "invalid_arguments", "255 bytes"],
      [{ exchange: "", headers: { CC: "one" } }, "invalid_arguments", "CC and BCC"],
    ])("refuses case %#", async ([args, code, text]) =>
      expect(await rabbit.refusal("trace_route", args)).toMatchObject({
        code,
        message: expect.stringContaining(text),
      }),
    )
  })
})
