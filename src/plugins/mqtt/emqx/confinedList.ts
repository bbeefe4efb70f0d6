// A broker's list as a confined key sees it. The broker's pages and counts cover every topic, so they are made anew.
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type { Caller } from "../../../toolkit/Caller.ts"
import { allows } from "../../../toolkit/Confinement.ts"
import type { Answer, Operation } from "../../../toolkit/rest/Operation.ts"
import { pageOf } from "../../../toolkit/rest/pages.ts"
import { ToolError } from "../../../toolkit/ToolError.ts"
import { showsSubscription, topics } from "../namespace.ts"
import { noSuchClient } from "../rest/route.ts"
import { parseExact } from "./exactJson.ts"

const rowsPerRequest = 1000
const maxRequests = 100

const clientSubscriptions = "/clients/{clientid}/subscriptions"
const listsOfFilters = new Set(["/subscriptions", "/topics", clientSubscriptions])
const listsOfTopics = new Set([
  "/mqtt/retainer/messages",
  "/mqtt/delayed/messages",
  "/mqtt/topic_metrics",
  "/slow_subscriptions",
])

export const listsTopics = ({ method, path }: Operation): boolean =>
  method === "GET" && (listsOfFilters.has(path) || listsOfTopics.has(path))

const isPage = Schema.is(
  Schema.Struct({
    data: Schema.Array(Schema.Unknown),
    meta: Schema.Struct({
      hasnext: Schema.optionalKey(Schema.Boolean),
      count: Schema.optionalKey(Schema.Finite),
    }),
  }),
)

const unreadable = new ToolError({
  code: "backend_error",
  message: "the broker's answer is not a list that can be narrowed to this key's topics",
  retryable: false,
})

const tooLong = new ToolError({
  code: "output_too_large",
  message: "the broker's list is too long to search for this key's topics",
  suggestions: ["Narrow the query, for example by topic."],
})

type Get = (target: string) => Effect.Effect<Answer, ToolError>
type IsVisible = (row: unknown) => boolean

const getJson = (get: Get, target: string) => Effect.map(get(target), ({ text }) => parseExact(text))

/** Reads the broker's pages until the caller's is full. There is a count only if that took all of them. */
const visiblePage = Effect.fnUntraced(function* (get: Get, target: string, isVisible: IsVisible) {
  const [path, search] = target.split("?")
  const query = new URLSearchParams(search)
  const wanted = {
    page: Math.max(1, Number(query.get("page")) || 1),
    limit: Math.max(1, Number(query.get("limit")) || rowsPerRequest),
  }
  const filters = search?.split("&").filter((pair) => !/^(page|limit)=/.test(pair)) ?? []
  const rows: Array<unknown> = []
  let read = 0
  for (let page = 1; page <= maxRequests; page++) {
    const paging = `page=${page}&limit=${rowsPerRequest}`
    const json = yield* getJson(get, `${path}?${[...filters, paging].join("&")}`)
    if (!isPage(json)) return yield* unreadable
    const { data, meta } = json
    rows.push(...data.filter(isVisible))
    read += data.length
    const hasNext = data.length > 0 && (meta.hasnext ?? read < (meta.count ?? Infinity))
    if (!hasNext || rows.length > wanted.page * wanted.limit)
      return pageOf(rows, wanted, (row) => row, hasNext ? undefined : rows.length)
  }
  return yield* tooLong
})

const visibleRows = (get: Get, target: string, isVisible: IsVisible) =>
  Effect.flatMap(getJson(get, target), (json) =>
    Array.isArray(json) ? Effect.succeed(json.filter(isVisible)) : Effect.fail(unreadable),
  )

/** A client that has nothing to do with the caller's topics looks like one that doesn't exist. */
const visibleSubscriptions = (get: Get, target: string, isVisible: IsVisible) =>
  visibleRows(get, target, isVisible).pipe(
    Effect.mapError((error) => (error.code === "not_found" ? noSuchClient : error)),
    Effect.filterOrFail(
      (rows) => rows.length > 0,
      () => noSuchClient,
    ),
  )

export const confinedList = Effect.fnUntraced(function* (
  { path, query }: Operation,
  target: string,
  caller: Caller,
  get: Get,
): Effect.fn.Return<Answer, ToolError> {
  const shows = (topic: string) =>
    listsOfFilters.has(path) ? showsSubscription(caller, topic) : allows(topics, caller, topic)
  const isVisible = (row: unknown) =>
    Predicate.isObject(row) && Predicate.isString(row.topic) && shows(row.topic)
  const isPaged = query?.properties?.page !== undefined
  const read = path === clientSubscriptions ? visibleSubscriptions : isPaged ? visiblePage : visibleRows
  return { status: 200, type: "json", text: JSON.stringify(yield* read(get, target, isVisible)) }
})
