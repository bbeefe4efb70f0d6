import type { Settings } from "../../../toolkit/core.ts"
import { mqttApiSettings } from "../emqx/settings.ts"
import { mqttSettings } from "../settings.ts"

/** False with an outside broker, and with a shared store, where each replica would have its own broker and messages. */
export const usesEmbeddedBroker = (settings: Settings["Service"]): boolean =>
  mqttSettings.from(settings).url === undefined &&
  mqttApiSettings.from(settings).url === undefined &&
  settings.store.url === undefined
