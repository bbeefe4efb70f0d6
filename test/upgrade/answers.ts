// Questions that change nothing. A fixture keeps its release's answers, and today's must match them.
import { rest, rules, users } from "../mqtt/restSupport.ts"

export const call = async (service, tool, args, options?) => {
  const result = await service.callTool(tool, args, options)
  if (result.isError) throw new Error(result.content[0].text)
  const { hint: _advice, ...data } = result.structuredContent
  return data
}

export const api = async (service, method, path, body?) => {
  const answer = await rest(service, method, path, body)
  if (answer.status >= 300) throw new Error(`${method} ${path}: ${answer.status} ${answer.text}`)
  return answer.body
}

const askEach = async (names, ask) =>
  Object.fromEntries(await Promise.all(names.map(async (name) => [name, await ask(name)])))

export const auditLog = async (service) => (await api(service, "GET", "/audit?limit=1000")).data

export const toolsByKey = (service, keys) =>
  askEach(Object.keys(keys), (name) =>
    service.toolNames({ secret: keys[name].api_secret, query: "?toolsets=all" }),
  )

export const mailByGroup = (service) =>
  askEach(
    ["alice.inbox alice", "team.tasks workers", "team.tasks latecomers", "short.lived alice"],
    (pair) => {
      const [mail_address, group_name] = pair.split(" ")
      return call(service, "query_mailbox", { mail_address, group_name })
    },
  )

export const agents = async (service) => (await call(service, "discover_agents", {})).agents

export const embeddedBroker = (service) =>
  askEach(
    [users, "/banned", `${rules}/all`, `${rules}/users`, `${rules}/clients`, "/mqtt/retainer/messages"],
    (path) => api(service, "GET", path),
  )
