// Everything that differs between the protocol's revisions.
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { protocolVersions } from "../config/Settings.ts"
import { quote } from "../lib/schema/nearest.ts"
import { version as serverVersion } from "../lib/version.ts"
import type { Content } from "../toolkit/Content.ts"
import { codes, invalidParams, type Params, RpcError } from "./jsonrpc.ts"

export type Version = (typeof protocolVersions)[number]

export interface Revision {
  readonly version: Version
  /** Starts with `initialize`, and has sessions and batches. Otherwise each request describes itself. */
  readonly handshake: boolean
  readonly lacksMethods: ReadonlySet<string>
  readonly unknownMethodStatus: number
  readonly resourceNotFoundCode: number
  /** Replaces content that the revision's clients would refuse. */
  readonly adaptContent: (content: ReadonlyArray<Content>) => ReadonlyArray<Content>
  /** Completes a result, given its own fields as JSON text without braces. */
  readonly result: (fields: string, ttlMs?: number) => string
}

export const serverInfo = { name: "mqdesk", version: serverVersion }

const withHandshake = (version: Version): Revision => ({
  version,
  handshake: true,
  lacksMethods: new Set(["server/discover"]),
  unknownMethodStatus: 200,
  resourceNotFoundCode: -32002,
  adaptContent: (content) => content,
  result: (fields) => `{${fields}}`,
})

const completeResult = `"resultType":"complete","_meta":${JSON.stringify({ "io.modelcontextprotocol/serverInfo": serverInfo })}`

const all: ReadonlyArray<Revision> = [
  {
    version: "2026-07-28",
    handshake: false,
    lacksMethods: new Set(["initialize", "ping"]),
    unknownMethodStatus: 404,
    resourceNotFoundCode: codes.invalidParams,
    adaptContent: (content) => content,
    // What a caller may see depends on its key, so nothing is cacheable across callers.
    result: (fields, ttlMs) =>
      `{${fields},${ttlMs === undefined ? "" : `"ttlMs":${ttlMs},"cacheScope":"private",`}${completeResult}}`,
  },
  withHandshake("2025-11-25"),
  withHandshake("2025-06-18"),
  {
    ...withHandshake("2025-03-26"),
    adaptContent: (content) =>
      content.map((block) =>
        block.type === "resource_link" ? { type: "text", text: `Resource: ${block.uri}` } : block,
      ),
  },
]

const versionKey = "io.modelcontextprotocol/protocolVersion"
const capabilitiesKey = "io.modelcontextprotocol/clientCapabilities"

export const metaOf = (params: Params): Params => (Predicate.isObject(params._meta) ? params._meta : {})

/** The revision that a self-describing request names. */
export const declaredVersion = (params: Params): unknown => metaOf(params)[versionKey]

const malformedMeta = new RpcError({
  code: codes.invalidParams,
  message: `params._meta needs "${versionKey}" (a string) and "${capabilitiesKey}" (an object)`,
  status: 400,
})

export const checkMeta = (params: Params): RpcError | undefined => {
  const meta = metaOf(params)
  return typeof meta[versionKey] === "string" && Predicate.isObject(meta[capabilitiesKey])
    ? undefined
    : malformedMeta
}

export const checkCapabilities = (params: Params, needed: ReadonlyArray<string>): RpcError | undefined => {
  const declared = metaOf(params)[capabilitiesKey]
  const missing = Predicate.isObject(declared) ? needed.filter((name) => !(name in declared)) : []
  if (missing.length === 0) return undefined
  const data = { requiredCapabilities: Object.fromEntries(missing.map((name) => [name, {}])) }
  const message = `This tool needs the client capabilities ${missing.join(", ")}`
  return new RpcError({ code: codes.missingCapability, message, data, status: 400 })
}

export type Revisions = ReturnType<typeof served>

export const served = (versions: ReadonlyArray<Version>) => {
  const revisions = all.filter((revision) => versions.includes(revision.version))
  const supported = revisions.map((revision) => revision.version)
  const newestHandshake = revisions.find((revision) => revision.handshake)
  const find = (version: unknown) => revisions.find((revision) => revision.version === version)
  const refusal = (requested: unknown) =>
    `Unsupported protocol version ${quote(String(requested))}; this server speaks ${supported.join(", ")}`

  return {
    supported,

    /** The revision of a request that names this version, or none. */
    named: (requested: string | undefined): Result.Result<Revision, RpcError> => {
      const revision = requested === undefined ? (newestHandshake ?? revisions[0]) : find(requested)
      if (revision !== undefined) return Result.succeed(revision)
      const data = { supported, requested }
      return Result.fail(
        new RpcError({ code: codes.unsupportedVersion, message: refusal(requested), data, status: 400 }),
      )
    },

    /** The answer to `initialize`: the client's revision, or else ours, unless only one is served. */
    negotiate: (requested: unknown): Result.Result<Revision, RpcError> => {
      const asked = find(requested)
      const revision = asked?.handshake ? asked : revisions.length > 1 ? newestHandshake : undefined
      return revision
        ? Result.succeed(revision)
        : Result.fail(invalidParams(refusal(requested), { supported, requested }))
    },
  }
}
