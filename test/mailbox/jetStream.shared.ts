// One server for the store suites, in which each test takes a namespace of its own.
import { startNats } from "../../scripts/brokers/nats/server.ts"

export const start = () => startNats()
