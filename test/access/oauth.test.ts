import { once } from "node:events"
import { createServer } from "node:http"
import { it } from "@effect/vitest"
import {
  Client,
  ClientCredentialsProvider,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose"
import { connectAsync } from "mqtt"
import { Provider } from "oidc-provider"
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest"
import { makeVerifier } from "../../src/access/oauth/verifier.ts"
import { Scopes } from "../../src/access/Scopes.ts"
import { builtIn } from "../../src/cli/plugins.ts"
import { plainInbox } from "../../src/plugins/mailbox/ownership/addresses.ts"
import { errorOf, settingsFor, startApp } from "../support/app.ts"

const listen = async (handle) => {
  const server = createServer(handle).listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address()
  return { server, port, url: `http://127.0.0.1:${port}`, close: () => server[Symbol.asyncDispose]() }
}
const newKey = async (kid, alg = "ES256") => {
  const { privateKey, publicKey } = await generateKeyPair(alg, { extractable: true })
  return { kid, alg, privateKey, jwk: { ...(await exportJWK(publicKey)), kid } }
}

let app, issuer, key, resource
const now = () => Math.floor(Date.now() / 1000)
const claims = (more) => ({
  iss: issuer.url,
  aud: resource,
  sub: "ada",
  exp: now() + 600,
  scope: "monitoring",
  ...more,
})
const sign = (more = {}, { alg, kid, privateKey } = key) =>
  new SignJWT(claims(more)).setProtectedHeader({ alg, kid }).sign(privateKey)
const ping = (secret, to = app) => to.post({ jsonrpc: "2.0", id: 1, method: "ping" }, { secret })

beforeAll(async () => {
  key = await newKey("first", "RS256")
  issuer = await listen()
  const scope = "monitoring mailbox"
  const provider = new Provider(issuer.url, {
    jwks: { keys: [{ ...(await exportJWK(key.privateKey)), kid: key.kid }] },
    clients: [
      {
        client_id: "agent",
        client_secret: "secret",
        grant_types: ["client_credentials"],
        redirect_uris: [],
        response_types: [],
      },
    ],
    ttl: { ClientCredentials: 600 },
    extraTokenClaims: () => ({ mqdesk_role: "member" }),
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, audience) => ({ scope, audience, accessTokenFormat: "jwt" }),
      },
    },
  })
  issuer.server.on("request", provider.callback())
  const spare = await listen()
  await spare.close()
  resource = `${spare.url}/mcp`
  app = await startApp({ settings: { http: { port: spare.port }, oauth: { issuer: issuer.url, resource } } })
}, 30_000)
afterAll(() => Promise.all([app?.stop(), issuer.close()]))

test("the official client discovers the issuer, gets a token and calls a tool", async () => {
  const authProvider = new ClientCredentialsProvider({
    clientId: "agent",
    clientSecret: "secret",
    expectedIssuer: issuer.url,
    scope: "monitoring",
  })
  const client = new Client({ name: "test", version: "1" })
  await client.connect(new StreamableHTTPClientTransport(new URL(resource), { authProvider }))
  onTestFinished(() => client.close())
  expect((await client.callTool({ name: "list_toolsets", arguments: {} })).isError).toBeFalsy()
  await expect
    .poll(async () => (await app.auditRecords()).map((record) => record.key), { timeout: 3000 })
    .toContain("oauth:agent")
})

test("the challenge leads to metadata, served at both paths", async () => {
  const root = new URL("/.well-known/oauth-protected-resource", resource).href
  const challenge = (await ping(null)).headers.get("www-authenticate")
  expect(challenge).toContain(`resource_metadata="${root}/mcp"`)
  expect(challenge).not.toContain("error")
  for (const url of [root, `${root}/mcp`])
    expect(await (await fetch(url)).json()).toMatchObject({ resource, authorization_servers: [issuer.url] })
})

test.each([
  ["iss", () => sign({ iss: "https://other.example" })],
  ["aud", () => sign({ aud: "https://other.example" })],
  ["expired", () => sign({ exp: now() - 60 })],
  ["exp claim", () => sign({ exp: undefined })],
  ["nbf", () => sign({ nbf: now() + 300 })],
  ["sub", () => sign({ sub: "two\nlines" })],
  ["bound", () => sign({ cnf: { jkt: "x" } })],
  ["algorithm", () => new UnsecuredJWT(claims({})).encode()],
  ["algorithm", () => sign({}, { ...key, alg: "HS256", privateKey: Buffer.from(key.jwk.n) })],
  ["not signed", async () => sign({}, await newKey("first", "RS256"))],
  ["neither", () => "opaque"],
])("a bad token is 401: %s", async (cause, token) => {
  const response = await ping(await token())
  expect(response.status).toBe(401)
  expect(response.headers.get("www-authenticate")).toMatch(
    new RegExp(`"invalid_token", error_description="[^"]*${cause}`),
  )
})

test("a missing scope is 403, and the challenge names it", async () => {
  const none = await ping(await sign({ scope: "openid" }))
  expect([none.status, none.headers.get("www-authenticate")]).toEqual([
    403,
    expect.stringContaining("insufficient_scope"),
  ])
  const secret = await sign({ mqdesk_role: "member" })
  const call = await app.post(
    { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "subscribe_collect", arguments: {} } },
    { secret },
  )
  expect(call.status).toBe(403)
  expect(call.headers.get("www-authenticate")).toContain('"insufficient_scope", scope="monitoring publish"')
})

test("a token is no key: not by name, nor at the embedded broker", async () => {
  const headers = { "mcp-session-id": await app.openSession() }
  const secret = await sign({ sub: app.keyName, scope: "publish", mqdesk_role: "administrator" })
  expect((await app.post({ jsonrpc: "2.0", id: 1, method: "ping" }, { secret, headers })).status).toBe(404)
  await expect(app.createKey({ name: "oauth:ada" })).rejects.toThrow(/name/)
  await expect(
    connectAsync(app.mqttUrl, { username: app.keyName, password: secret, reconnectPeriod: 0 }),
  ).rejects.toThrow(/refused/i)
})

test("a subject has its own mailboxes, and can't read that of the key with its name", async () => {
  const secret = await sign({ sub: app.keyName, scope: "mailbox", mqdesk_role: "member" })
  const create = async (options) =>
    (await app.callTool("create_mailbox", {}, options)).structuredContent.mail_address
  const [ours, theirs] = [await create({ secret }), await create({})]
  const fetched = (mail_address) => app.callTool("fetch_messages", { mail_address }, { secret })
  expect((await fetched(ours)).isError).toBeFalsy()
  expect(errorOf(await fetched(theirs)).code).toBe("permission_denied")
})

test("no key can have a name that gives a subject's inbox", async () => {
  for (const [name, subject] of [
    ["oauth.ada", "ada"],
    ["OAuth_Ada", "ada"],
    ["oauth-ada", "ada"],
    ["oauth", "李"],
  ]) {
    expect(plainInbox(name)).toBe(plainInbox(`oauth:${subject}`))
    await expect(app.createKey({ name })).rejects.toThrow(/reserved/)
  }
  await app.createKey({ name: "oauthor" })
})

test("an operator key that looks like a JWT works, and guesses at it are limited", async () => {
  const operator_key = "eyJhbGciOiJIUzI1NiJ9.e30.chosen-by-a-person"
  const other = await startApp({
    settings: {
      operator_key,
      oauth: { issuer: issuer.url, resource },
      limits: { failed_logins_per_minute: 1 },
    },
  })
  onTestFinished(() => other.stop())
  const statuses = []
  for (const secret of [operator_key, `${operator_key}1`, `${operator_key}2`, await sign()])
    statuses.push((await ping(secret, other)).status)
  expect(statuses).toEqual([200, 401, 429, 200])
})

test("an outage of the keys is 503, and API keys still work", async () => {
  const down = await listen((_, response) => response.writeHead(500).end())
  const other = await startApp({ settings: { oauth: { issuer: down.url, resource } } })
  onTestFinished(() => Promise.all([other.stop(), down.close()]))
  expect((await ping(await sign({ iss: down.url }), other)).status).toBe(503)
  expect((await ping(undefined, other)).status).toBe(200)
})

const withVerifier = (more, body) =>
  Effect.gen(function* () {
    yield* TestClock.setTime(Date.now())
    const { oauth } = settingsFor({ oauth: { issuer: issuer.url, resource, ...more } })
    const verify = yield* Effect.provide(makeVerifier(oauth, issuer.url, resource), Scopes.layer(builtIn))
    yield* body((...args) =>
      Effect.flatMap(
        Effect.promise(() => sign(...args)),
        verify,
      ),
    )
  })

it.effect("claims give the least by default, and one Caller until expiry", () =>
  withVerifier(
    { roles: { ops: "administrator" }, role_claim: "realm.roles" },
    Effect.fn(function* (verify) {
      const exp = now() + 100
      const caller = yield* verify({ exp, realm: { roles: ["administrator"] } })
      expect(caller).toEqual({
        name: "oauth:ada",
        owner: "oauth:ada",
        role: "viewer",
        scopes: new Set(["monitoring"]),
        clusters: new Set(),
        standing: expect.anything(),
      })
      expect(yield* verify({ exp, realm: { roles: ["administrator"] } })).toBe(caller)
      expect(yield* verify({ realm: { roles: ["ops"] }, mqdesk_clusters: ["a"] })).toMatchObject({
        role: "administrator",
        clusters: new Set(["a"]),
      })
      yield* TestClock.adjust("3 minutes")
      expect((yield* Effect.flip(verify({ exp, realm: { roles: ["administrator"] } }))).message).toContain(
        "expired",
      )
    }),
  ),
)

it.effect("keys rotate, with one download every 10 seconds even in an outage", () =>
  Effect.gen(function* () {
    const next = yield* Effect.promise(() => newKey("next"))
    let keys = [key.jwk]
    let downloads = 0
    const jwks = yield* Effect.promise(() =>
      listen((_, response) => {
        downloads++
        response.end(JSON.stringify({ keys }))
      }),
    )
    onTestFinished(jwks.close)
    yield* withVerifier(
      { jwks_url: jwks.url },
      Effect.fn(function* (verify) {
        const failure = (...args) => Effect.map(Effect.flip(verify(...args)), (error) => error._tag)
        yield* verify()
        keys = [next.jwk]
        expect([yield* failure({}, next), downloads]).toEqual(["InvalidToken", 1])
        yield* TestClock.adjust("10 seconds")
        yield* verify({}, next)
        expect([yield* failure({ sub: "late" }), downloads]).toEqual(["InvalidToken", 2])
        keys = undefined
        yield* TestClock.adjust("6 minutes")
        yield* verify({ sub: "in the outage" }, next)
        expect([yield* failure({ sub: "late" }), downloads]).toEqual(["KeysUnavailable", 3])
        yield* TestClock.adjust("1 hour")
        expect(yield* failure({ exp: now() + 9000 }, next)).toBe("KeysUnavailable")
      }),
    )
  }),
)

test("settings refuse plain HTTP beyond loopback, and an issuer without a resource", () => {
  expect(() => settingsFor({ oauth: { issuer: "http://login.example", resource } })).toThrow(/https/)
  expect(() => settingsFor({ oauth: { issuer: issuer.url } })).toThrow(/oauth.resource/)
})
