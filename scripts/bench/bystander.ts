// A worker that keeps asking a service for /healthz. It posts once when it is warm, and its longest wait when told to stop.
import { setTimeout as sleep } from "node:timers/promises"
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from "node:worker_threads"
import { loopback } from "../support/ports.ts"
import { timeMs } from "./single.ts"

const parent = parentPort as MessagePort
const ask = async () => (await fetch(`http://${loopback}:${workerData}/healthz`)).text()

for (let round = 0; round < 5; round++) await ask()
parent.postMessage("warm", [])
let longestMs = 0
do {
  longestMs = Math.max(longestMs, await timeMs(ask))
  await sleep(2)
} while (receiveMessageOnPort(parent) === undefined)
parent.postMessage(longestMs, [])
