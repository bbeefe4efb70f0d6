// The addresses that an agent's inbox can have.
import { hash } from "node:crypto"
import { toAddress } from "../protocol.ts"

export const inboxSuffix = ".inbox"

/** Several names can have the same one, such as `a-b` and `a_b`. Only one of them gets it. */
export const plainInbox = (agent: string): string => toAddress(agent.slice(0, 122)) + inboxSuffix

/** An address that no other name has, and that a later holder of this name doesn't have either. */
export const uniqueInbox = (agent: string, owner: string): string => {
  const digest = hash("sha256", JSON.stringify([agent, owner])).slice(0, 16)
  return `${toAddress(agent.slice(0, 100))}.id${digest}${inboxSuffix}`
}

export const isUniqueInbox = (address: string): boolean => /\.id[0-9a-f]{16}\.inbox$/.test(address)

export const isTokenName = (name: string): boolean => name.startsWith("oauth:")

export const isTokenInbox = (address: string): boolean => /^oauth\..+\.inbox$/.test(address)

/** Whether the plain address keeps all of the name but its letter case and the punctuation between its words. */
export const isOrdinary = (agent: string): boolean =>
  agent.length <= 122 && /^[a-z0-9]+([ ._-]+[a-z0-9]+)*$/i.test(agent)

/** The inbox that a name gets unless another has it already. */
export const usualInbox = (agent: string, owner: string): string =>
  isOrdinary(agent) || isTokenName(agent) ? plainInbox(agent) : uniqueInbox(agent, owner)
