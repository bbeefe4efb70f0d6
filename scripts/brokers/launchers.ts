import type { Launcher } from "./Launcher.ts"
import { mosquitto } from "./mosquitto.ts"

export const launchers = { mosquitto } satisfies Record<string, Launcher>

export type BrokerName = keyof typeof launchers
