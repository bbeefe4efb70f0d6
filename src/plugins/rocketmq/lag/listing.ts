// Every group's position in bulk: three tables from each broker, and each topic's end offsets once.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Lag from "../../../toolkit/Lag.ts"
import { byCodePoint } from "../../../toolkit/Paging.ts"
import type { Endpoint, QueueRange } from "../AdminSession.ts"
import {
  deadLetterTopic,
  isBuiltInGroup,
  isRetryOrDeadLetter,
  isSystemTopic,
  popRetryTopics,
  retryTopic,
} from "../names.ts"
import { queueLag } from "../queries/lag.ts"
import { askMasters, type Workflow } from "../Workflow.ts"
import { countDeadLetters, makeTally, type Tally } from "./deadLetters.ts"
import { backlogOf, type Position, type Reader, recordPosition, sinceLatest } from "./Reader.ts"
import { doClientsNameMaster, findTopicsLackingMaster, type Searches } from "./unseenMasters.ts"

/** What is kept of one cluster between looks. */
export interface Memory {
  /** By `topic@group`, as of the last listing. */
  readers: ReadonlyMap<string, Reader>
  /** The topics that each group without offsets subscribes to. The group that was asked longest ago is first. */
  subscriptions: ReadonlyMap<string, ReadonlyArray<string>>
  /** By group, for those that have read several topics. */
  tallies: ReadonlyMap<string, Tally>
  readonly searches: Searches
  /** The groups that were asked about a master that stopped before the first look. */
  readonly groupsAsked: Set<string>
}

const readPermission = 4
/** Proxies tell each other of their clients through it. */
const proxyHeartbeatTopic = "DefaultHeartBeatSyncerTopic"
const maxGroupsAsked = 50
/** For this long after a topic's last message, a POP group may well hold some unacknowledged. */
const popWatchMs = 15 * 60_000

/** A key is `topic@group`, or `topic@group@broadcast`. It can outlive its topic or group. */
export const parseKey = (key: string) => {
  const [topic = "", group = "", broadcast] = key.split("@")
  return { topic, group, isBroadcast: broadcast !== undefined }
}

const readTables = Effect.fnUntraced(function* ({ session }: Workflow, broker: Endpoint) {
  const [offsets, topics, groups] = yield* Effect.all(
    [session.committedOffsets(broker), session.topicConfigs(broker), session.groupConfigs(broker)],
    { concurrency: 3 },
  )
  const readers = [...offsets.keys()].map(parseKey).filter(({ isBroadcast }) => !isBroadcast)
  return { broker, offsets, topics, groups, readers }
})

/** POP's checkpoints wait in the timer's topic, and then go to the revive log. */
const isPopLog = (topic: string) => topic === "rmq_sys_wheel_timer" || topic.startsWith("rmq_sys_REVIVE_LOG_")

type BareTables = Effect.Success<ReturnType<typeof readTables>>

const withRanges = Effect.fnUntraced(function* (
  { session }: Workflow,
  tables: BareTables,
  wanted: ReadonlySet<string>,
) {
  const ranges = new Map<string, ReadonlyArray<QueueRange>>(
    yield* Effect.forEach(
      [...tables.topics.keys()].filter((topic) => wanted.has(topic) || isPopLog(topic)),
      (topic) =>
        Effect.map(session.topicStats(tables.broker, topic), (queues = []) => [topic, queues] as const),
      { concurrency: 8 },
    ),
  )
  const servesPop = [...ranges].some(
    ([topic, queues]) => isPopLog(topic) && queues.some(({ maxOffset }) => maxOffset > 0n),
  )
  return { ...tables, ranges, servesPop }
})

type Tables = Effect.Success<ReturnType<typeof withRanges>>

/** Only its connections tell what a broadcast group, or one that has never committed, reads. A few are asked each time. */
const updateSubscriptions = Effect.fnUntraced(function* (
  { session }: Workflow,
  memory: Memory,
  brokers: ReadonlyArray<BareTables>,
) {
  const committing = new Set(
    brokers.flatMap(({ readers }) =>
      readers.filter(({ topic }) => !isRetryOrDeadLetter(topic)).map(({ group }) => group),
    ),
  )
  const others = new Set(
    brokers
      .flatMap(({ groups }) => [...groups.keys()])
      .filter((group) => !committing.has(group) && !isBuiltInGroup(group)),
  )
  const known = [...memory.subscriptions].filter(([group]) => others.has(group))
  const inTurn = [...others]
    .filter((group) => !memory.subscriptions.has(group))
    .concat(known.map(([group]) => group))
  const topicsOf = (group: string) =>
    Effect.map(
      Effect.forEach(brokers, ({ broker }) => session.consumers(broker, group)),
      (answers) =>
        [group, answers.flatMap((each) => each?.subscriptions ?? []).map(({ topic }) => topic)] as const,
    )
  const asked = new Map(yield* Effect.forEach(inTurn.slice(0, maxGroupsAsked), topicsOf, { concurrency: 8 }))
  memory.subscriptions = new Map([...known.filter(([group]) => !asked.has(group)), ...asked])
})

const positionIn = (holders: ReadonlyArray<Tables>, topic: string, group: string): Position => {
  const queuesOf = ({ ranges, offsets }: Tables, name: string) =>
    (ranges.get(name) ?? []).map((range) =>
      queueLag(range, undefined, offsets.get(`${name}@${group}`)?.get(range.queueId)),
    )
  return {
    queues: holders.flatMap((tables) => queuesOf(tables, topic)),
    retryQueues: holders.flatMap((tables) =>
      popRetryTopics(group, topic)
        .filter((name) => tables.offsets.has(`${name}@${group}`))
        .flatMap((name) => queuesOf(tables, name)),
    ),
    deadLetterQueues: holders.flatMap(({ ranges }) => ranges.get(deadLetterTopic(group)) ?? []),
  }
}

const stoppedBecause = (
  holders: ReadonlyArray<Tables>,
  topic: string,
  group: string,
  { queues }: Position,
) => {
  const waiting = holders.filter(({ broker }) =>
    queues.some(({ brokerName, lag }) => brokerName === broker.brokerName && lag > 0),
  )
  if (waiting.some(({ groups }) => groups.get(group)?.consumeEnable === false))
    return "consumption is disabled for the group"
  const isUnreadable = ({ topics }: Tables) => ((topics.get(topic)?.perm ?? 0) & readPermission) === 0
  return waiting.some(isUnreadable) ? "the topic is not readable" : undefined
}

const keysOf = (brokers: ReadonlyArray<BareTables>, { subscriptions }: Memory) => {
  const isListed = ({ topic, group }: { readonly topic: string; readonly group: string }) =>
    !isRetryOrDeadLetter(topic) &&
    !isSystemTopic(topic) &&
    topic !== proxyHeartbeatTopic &&
    !isBuiltInGroup(group) &&
    brokers.some(({ topics }) => topics.has(topic)) &&
    brokers.some(({ groups }) => groups.has(group))
  const pairs = [
    ...brokers.flatMap(({ readers }) => readers),
    ...[...subscriptions].flatMap(([group, topics]) => topics.map((topic) => ({ topic, group }))),
  ]
  return [...new Set(pairs.filter(isListed).map(({ topic, group }) => `${topic}@${group}`))].toSorted(
    byCodePoint,
  )
}

const updateTallies = Effect.fnUntraced(function* (
  workflow: Workflow,
  memory: Memory,
  brokers: ReadonlyArray<Tables>,
  keys: ReadonlyArray<string>,
) {
  const now = yield* Clock.currentTimeMillis
  const tallies = new Map<string, Tally>()
  const counts = []
  for (const [group, pairs] of Map.groupBy(keys.map(parseKey), (pair) => pair.group)) {
    if (pairs.length === 1 && !memory.tallies.has(group)) continue
    const queues = brokers.flatMap(({ broker, ranges }) =>
      (ranges.get(deadLetterTopic(group)) ?? []).map((queue) => ({ broker, queue })),
    )
    const hasLetters = queues.some(({ queue }) => queue.maxOffset > 0n)
    const tally = memory.tallies.get(group) ?? makeTally(group, hasLetters ? now : undefined)
    tally.topics = new Set(pairs.map(({ topic }) => topic))
    tallies.set(group, tally)
    counts.push(...queues.map(({ broker, queue }) => countDeadLetters(workflow, tally, broker, queue)))
  }
  memory.tallies = tallies
  yield* Effect.all(counts, { concurrency: 8, discard: true })
})

export const listConsumers = Effect.fnUntraced(function* (workflow: Workflow, memory: Memory) {
  const { answers, failures } = yield* askMasters(workflow, (broker) => readTables(workflow, broker))
  const bare = answers.map(([, tables]) => tables)
  yield* updateSubscriptions(workflow, memory, bare)
  const keys = keysOf(bare, memory)
  const wanted = new Set(
    keys
      .map(parseKey)
      .flatMap(({ topic, group }) => [topic, deadLetterTopic(group), ...popRetryTopics(group, topic)]),
  )
  const brokers = yield* Effect.forEach(bare, (tables) => withRanges(workflow, tables, wanted), {
    concurrency: "unbounded",
  })
  yield* updateTallies(workflow, memory, brokers, keys)
  const topicsRead = keys.map((key) => parseKey(key).topic)
  const lackingMaster =
    failures.length > 0 || (yield* doClientsNameMaster(workflow, memory.groupsAsked, brokers))
      ? new Set(topicsRead)
      : yield* findTopicsLackingMaster(workflow, memory.searches, topicsRead)
  const now = yield* Clock.currentTimeMillis
  const offsets = new Map(brokers.map((tables) => [tables.broker.brokerName, tables.offsets]))
  const readers = new Map<string, Reader>()
  const listed = keys.map((key): Lag.Listed => {
    const { topic, group } = parseKey(key)
    const holders = brokers.filter(({ topics }) => topics.has(topic))
    const position = positionIn(holders, topic, group)
    // A classic push consumer also commits in its group's retry topic.
    const isClassic = brokers.some((tables) => tables.offsets.has(`${retryTopic(group)}@${group}`))
    const placement = {
      brokers: lackingMaster.has(topic) ? undefined : holders.map(({ broker }) => broker),
      offsets,
      isClassic,
      mayPop: position.retryQueues.length > 0 || (!isClassic && holders.some(({ servesPop }) => servesPop)),
      stoppedBecause: stoppedBecause(holders, topic, group, position),
      tally: memory.tallies.get(group),
    }
    const reader = Object.assign(memory.readers.get(key) ?? { topic, group }, { placement })
    readers.set(key, reader)
    const quietMs =
      sinceLatest(
        now,
        position.queues.map((queue) => queue.lastUpdateTime),
      ) ?? Infinity
    const needsAcks = placement.mayPop && (backlogOf(position) > 0 || quietMs < popWatchMs)
    const offsetsTell = !lackingMaster.has(topic) && !needsAcks && !memory.subscriptions.has(group)
    const consumer = { cluster: workflow.cluster, source: topic, name: group }
    return offsetsTell ? { ...consumer, measured: recordPosition(reader, position, now) } : consumer
  })
  memory.readers = readers
  return listed
})
