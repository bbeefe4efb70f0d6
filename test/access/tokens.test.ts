import { once } from "node:events"
import { createServer } from "node:http"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { exportJWK, generateKeyPair, SignJWT } from "jose"
import { expect, it, onTestFinished } from "vitest"
import { callerOf } from "../../src/access/oauth/claims.ts"
import { Scopes } from "../../src/access/Scopes.ts"
import { builtIn } from "../../src/cli/plugins.ts"
import { OAuth } from "../../src/http/OAuth.ts"
import { errorOf, settingsFor, startApp } from "../support/app.ts"
import { makeProbe } from "../support/probe.ts"
import { describeWithStoreSettings } from "../support/stores.ts"

const resource = "http://127.0.0.1:1/mcp"

const startIssuer = async () => {
  const pairs = { old: await generateKeyPair("ES256"), new: await generateKeyPair("ES256") }
  const keys = await Promise.all(
    Object.entries(pairs).map(async ([kid, { publicKey }]) =>
      Object.assign(await exportJWK(publicKey), { kid }),
    ),
  )
  const server = createServer((_, response) => response.end(JSON.stringify({ keys })))
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server[Symbol.asyncDispose]())
  const issuer = `http://127.0.0.1:${server.address().port}`
  const claims = { iss: issuer, aud: resource, sub: "ada", scope: "publish", mqdesk_role: "member" }
  return {
    oauth: { issuer, resource, jwks_url: issuer, clock_skew_seconds: 0 },
    withdrawOld: () => keys.shift(),
    sign: (kid, exp) =>
      new SignJWT({ ...claims, exp }).setProtectedHeader({ alg: "ES256", kid }).sign(pairs[kid].privateKey),
  }
}

describeWithStoreSettings("a token", (emptyStore) => {
  it("ends with its calls when it expires or its signing key is withdrawn", async () => {
    const { oauth, sign, withdrawOld } = await startIssuer()
    const { events, layer } = makeProbe()
    const settings = { ...(await emptyStore()).settings, oauth, http: { shutdown_grace_seconds: 0 } }
    const app = await startApp({ settings, layer, services: TestClock.layer() })
    onTestFinished(app.stop)
    const tokens = {
      brief: await sign("new", 2),
      withdrawn: await sign("old", 600),
      good: await sign("new", 600),
    }
    const [brief, withdrawn, good] = Object.entries(tokens).map(([label, secret]) =>
      app.callTool("hold", { label }, { secret }),
    )
    await expect.poll(() => events).toHaveLength(3)
    const pass = (time) => app.run(TestClock.adjust(time))
    await pass("3 seconds")
    expect(errorOf(await brief).message).toContain("expired")
    withdrawOld()
    await pass("8 seconds")
    // The download and the finalizers go on in real time, while the watch goes by the test clock.
    await expect
      .poll(() => pass("200 millis").then(() => events), { timeout: 4000 })
      .toContain("undo withdrawn")
    expect(errorOf(await withdrawn).message).toContain("withdrawn")
    expect(events).not.toContain("close good")
    const ping = { jsonrpc: "2.0", id: 1, method: "ping" }
    const responses = await Promise.all(Object.values(tokens).map((secret) => app.post(ping, { secret })))
    expect(responses.map(({ status }) => status)).toEqual([401, 401, 200])
    await pass("30 seconds")
    expect(errorOf(await good).code).toBe("backend_timeout")
  }, 20_000)

  it("from a new issuer has another owner, unless it inherits", async () => {
    const { settings } = await emptyStore()
    const [first, second] = [await startIssuer(), await startIssuer()]
    const ownerWith = async ({ oauth, sign }, more) => {
      const app = await startApp({ settings: { ...settings, oauth: { ...oauth, ...more } } })
      const token = await sign("new", Date.now() / 1000 + 600)
      return (await app.run(OAuth.use(({ admit }) => admit(token))).finally(app.stop)).owner
    }
    expect(await ownerWith(first)).toBe("oauth:ada")
    expect(await ownerWith(second)).toMatch(/^[0-9a-f]{16}\/oauth:ada$/)
    expect(await ownerWith(second, { inherit_from: first.oauth.issuer })).toBe("oauth:ada")
  }, 20_000)
})

it.each([
  [{}, undefined],
  [{ mq: {} }, undefined],
  [{ mq: { allow: ["mailbox:a*", "nonsense", 5] } }, { mailbox: ["a*"] }],
  [{ mq: { allow: "mailbox:a* mailbox:b" } }, { mailbox: ["a*", "b"] }],
  ...["mailbox:room 1", "", "*", [], [["mailbox:*"]], null, false, 0, { mailbox: "*" }].map((allow) => [
    { mq: { allow } },
    {},
  ]),
  ...["text", null, [{ allow: [] }]].map((mq) => [{ mq }, {}]),
])("the claims %j confine a token to %j", (claims, expected) => {
  const { oauth } = settingsFor({ oauth: { allow_claim: "mq.allow" } })
  const rights = Effect.runSync(Effect.provide(Scopes, Scopes.layer(builtIn)))
  const { allow } = callerOf(oauth, rights, "", "ada", claims)
  expect(allow && Object.fromEntries(allow)).toEqual(expected)
})
