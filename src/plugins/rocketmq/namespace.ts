// The patterns of `--allow rocketmq:PATTERN`, and how tools declare the topics and groups that they touch.
import * as Effect from "effect/Effect"
import { coversByGlob, type Namespace, type Touches } from "../../toolkit/Confinement.ts"
import { isRetryOrDeadLetter, isSystemTopic } from "./names.ts"

export const namespace: Namespace = {
  plugin: "rocketmq",
  noun: "topic",
  problemWith: (pattern) =>
    /^[\w%|*-]{1,255}$/.test(pattern)
      ? undefined
      : "use letters, digits and %|_- characters, and * for any text",
  // System, retry and dead-letter topics hold other topics' messages, so no wildcard reaches them by accident.
  covers: (pattern, name) =>
    isSystemTopic(name)
      ? pattern === name
      : isRetryOrDeadLetter(pattern) === isRetryOrDeadLetter(name) && coversByGlob(pattern, name),
}

export interface Target {
  readonly topic?: string | undefined
  readonly consumer_group?: string | undefined
}

/** For a list, which the confined session filters. */
export const touchesList = { in: namespace, isFiltered: true }

/**
 * Only the brokers know whose a group is, and so its retry and dead-letter topics. The confined session
 * treats those of others as not being there.
 */
export const touchesTarget = <Input>(targetOf: (input: Input) => Target): Touches<Input> => ({
  ...touchesList,
  names: (input) => {
    const { topic, consumer_group } = targetOf(input)
    return [topic, consumer_group].filter((name) => name !== undefined)
  },
  lookUp: (input) => {
    const { topic } = targetOf(input)
    return Effect.succeed(topic === undefined || isRetryOrDeadLetter(topic) ? [] : [topic])
  },
})

/** For an input that has `topic` or `consumer_group` itself. */
export const touchesNamed = touchesTarget((input: Target) => input)

/** A broker's figures and settings are everyone's, so this only records its name, and keeps confined keys out. */
export const touchesBroker = {
  names: ({ broker_name }: { readonly broker_name?: string | undefined }) =>
    broker_name ? [broker_name] : [],
}
