import { BlockList, isIP, SocketAddress } from "node:net"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { RE2JS } from "re2js"
import { invalidArguments } from "../../../toolkit/ToolError.ts"
import { apiError } from "../rest/route.ts"
import { openTable } from "./Table.ts"

export const BanKind = Schema.Literals([
  "clientid",
  "username",
  "peerhost",
  "clientid_re",
  "username_re",
  "peerhost_net",
])

const Ban = Schema.Struct({
  as: BanKind,
  who: Schema.String,
  by: Schema.String,
  reason: Schema.String,
  at: Schema.Int,
  /** In milliseconds, like `at`. Null never ends. */
  until: Schema.NullOr(Schema.Int),
})
export type Ban = typeof Ban.Type
type Target = Pick<Ban, "as" | "who">

export interface Peer {
  /** A tool call has none. */
  readonly clientId: string | undefined
  /** A client with an API key has two: the one given at login, and the key's name. */
  readonly usernames: ReadonlyArray<string>
  readonly address: string | undefined
}

// RE2 takes time in proportion to pattern size times text length, so these bound the cost of a login.
const maxPatterns = 100
const maxInstructions = 200
const maxTestedLength = 512

const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4")

const canonical = (address: string) =>
  isIP(address) === 0
    ? address
    : new SocketAddress({ address, family: familyOf(address) }).address.replace(/^::ffff:(?=\d+\.)/, "")

const keyOf = ({ as, who }: Target) => `${as}:${as === "peerhost" ? canonical(who) : who}`

const compileExpression = (who: string) => {
  const compiled = who.length <= maxInstructions ? RE2JS.compile(who) : undefined
  if (compiled === undefined || compiled.programSize() > maxInstructions)
    throw new Error("the expression is too large")
  // Padding a name must not be a way around a ban.
  return (name: string) => name.length > maxTestedLength || compiled.matcher(name).find()
}

const compileNetwork = (who: string) => {
  const [, address = "", bits] = /^([^/]+)\/(\d{1,3})$/.exec(who) ?? []
  if (isIP(address) === 0) throw new Error("expected a network such as 192.0.2.0/24")
  const list = new BlockList()
  list.addSubnet(address, Number(bits), familyOf(address))
  return (peer: string) => list.check(peer, familyOf(peer))
}

/** Undefined for a ban of one exact name or address, which is looked up by key. Throws if `who` doesn't suit the kind. */
const patternOf = ({ as, who }: Target): ((peer: Peer) => boolean) | undefined => {
  if (as === "peerhost" && isIP(who) === 0) throw new Error("expected an IP address")
  if (as === "peerhost_net") {
    const contains = compileNetwork(who)
    return ({ address }) => address !== undefined && contains(address)
  }
  if (as !== "clientid_re" && as !== "username_re") return undefined
  // Only the stand-in for an unreadable ban is empty, and it binds calls too, which have no client id.
  if (who === "") return () => true
  const test = compileExpression(who)
  return ({ clientId, usernames }) =>
    as === "clientid_re" ? clientId !== undefined && test(clientId) : usernames.some(test)
}

const keysOf = ({ clientId, usernames, address }: Peer) => [
  ...(clientId === undefined ? [] : [keyOf({ as: "clientid", who: clientId })]),
  ...usernames.map((who) => keyOf({ as: "username", who })),
  ...(address === undefined ? [] : [keyOf({ as: "peerhost", who: address })]),
]

const suitsKind = (target: Target) => Result.isSuccess(Result.try(() => patternOf(target)))

export const StoredBan = Ban.check(Schema.makeFilter(suitsKind))

/** A ban that can't be read stays in force. Its key says on whom; if that is lost too, on everyone. */
const unreadableBan = (key: string): Ban => {
  const [as, ...rest] = key.split(":")
  const who = rest.join(":")
  const target: Target =
    Schema.is(BanKind)(as) && suitsKind({ as, who }) ? { as, who } : { as: "clientid_re", who: "" }
  return { ...target, by: "mqdesk", reason: "The stored ban can't be read.", at: 0, until: null }
}

/** Lets a running call wait until it is banned. */
const makeBanWatch = (isBanned: (peer: Peer) => boolean) => {
  const watchers = new Set<() => void>()
  return {
    notify: () => watchers.forEach((recheck) => recheck()),
    awaitBan: (peer: Peer) =>
      Effect.callback<void>((resume) => {
        const recheck = () => {
          if (!isBanned(peer)) return
          watchers.delete(recheck)
          resume(Effect.void)
        }
        watchers.add(recheck)
        recheck()
        return Effect.sync(() => watchers.delete(recheck))
      }),
  }
}

const make = Effect.gen(function* () {
  const clock = yield* Clock.Clock
  const writeLock = yield* Semaphore.make(1)
  const patterns = new Map<string, (peer: Peer) => boolean>()
  const table = yield* openTable("mqtt_bans", StoredBan, {
    onChange: (key, ban) => {
      const pattern = ban && patternOf(ban)
      if (pattern === undefined) patterns.delete(key)
      else patterns.set(key, pattern)
    },
    ifUnreadable: unreadableBan,
    limit: { mebibytes: 8, of: "bans" },
  })
  const inForce = (ban: Ban | undefined) =>
    ban !== undefined && (ban.until === null || ban.until > clock.currentTimeMillisUnsafe())
  const isActive = (key: string) => inForce(table.rows.get(key))
  const isBanned = (peer: Peer) =>
    table.rows.size > 0 &&
    (keysOf(peer).some(isActive) || patterns.entries().some(([key, test]) => isActive(key) && test(peer)))
  const { notify, awaitBan } = makeBanWatch(isBanned)

  /** Stores a ban, and gives a test for the peers that it bans. */
  const add = Effect.fnUntraced(function* (ban: Ban) {
    const pattern = yield* Effect.try({
      try: () => patternOf(ban),
      catch: (cause) =>
        invalidArguments(
          `body.who: ${(cause as Error).message}`,
          "Give an address, a network, or a short RE2 expression (no lookaround or backreference), to suit `as`.",
        ),
    })
    if (!inForce(ban)) return yield* invalidArguments("body.until: that time has passed")
    yield* table.removeAll(table.rows.keys().filter((key) => !isActive(key)))
    const key = keyOf(ban)
    if (table.rows.has(key))
      return yield* apiError(
        "conflict",
        "ALREADY_EXISTS",
        "that ban exists",
        "It is in force. To change it, first lift it with delete_api_v5_banned_by_as_by_who.",
        400,
      )
    if (pattern !== undefined && patterns.size >= maxPatterns) {
      return yield* invalidArguments(
        `there are already ${maxPatterns} bans by expression or network`,
        "Lift one, or ban by exact name or address.",
      )
    }
    yield* table.put(key, ban)
    notify()
    return pattern ?? ((peer: Peer) => keysOf(peer).includes(key))
  }, writeLock.withPermit)

  return {
    add,
    active: () => table.rows.values().filter(inForce),
    isBanned,
    awaitBan,
    /** Says whether there was such a ban. */
    lift: (target: Target) =>
      Effect.suspend(() => (isActive(keyOf(target)) ? table.remove(keyOf(target)) : Effect.succeed(false))),
    clear: Effect.suspend(() => table.removeAll(table.rows.keys())),
  }
})

/** Who is kept out of the embedded broker. */
export class Bans extends Context.Service<Bans, Effect.Success<typeof make>>()("mqdesk/mqtt/Bans") {
  static readonly layer = Layer.effect(Bans, make)
}
