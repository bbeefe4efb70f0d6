import type { Launcher } from "./Launcher.ts"
import { mosquitto } from "./mosquitto.ts"
import { nats } from "./nats.ts"
import { rocketmq } from "./rocketmq/launcher.ts"

export const launchers = { mosquitto, nats, rocketmq } satisfies Record<string, Launcher>

export type BrokerName = keyof typeof launchers
