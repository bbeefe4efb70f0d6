// Keeps the cluster's addresses and secrets out of text that callers see.
import { isIPv6 } from "node:net"
import { redactMessage } from "../../toolkit/Redact.ts"

export const redacted = "[REDACTED]"

// Every run is bounded or anchored at its start, so hostile text can't make a match slow.
const urlAuthority = /(?<=:\/\/)[^\s/]+/g
const ipv4 = /(?<!\d)\d{1,3}(?:\.\d{1,3}){3}(?::\d{1,5})?(?!\d)/g
const maybeIpv6 =
  /\[([\da-f:.]{2,45})(?:%\w{1,16})?\](?::\d{1,5})?|(?<![\da-z])[\da-f]{0,4}(?::[\da-f]{0,5}){2,8}(?:(?:\.\d{1,3}){3}(?::\d{1,5})?)?(?![\da-z])/gi
// A letter tells a host from a time of day, and the last clause from a line of a stack trace.
const hostAndPort = /(?<![\w.-])(?=[\d.-]*[a-z])(?!\d{4}-\d\d-\d\dT)[\w.-]+(?<!\.java):\d{2,5}(?!\w)/gi
const localhost = /(?<![a-z\d])localhost(?![a-z\d])/gi

// Java prints an IPv6 socket address with its port and no brackets.
const isAddress = (text: string) => text !== "::" && (isIPv6(text) || isIPv6(text.replace(/:\d+$/, "")))

export const redact = (text: string): string =>
  redactMessage(text, redacted)
    .replace(urlAuthority, redacted)
    .replace(maybeIpv6, (match, bracketed?: string) => (isAddress(bracketed ?? match) ? redacted : match))
    .replace(ipv4, redacted)
    .replace(hostAndPort, redacted)
    .replace(localhost, redacted)
