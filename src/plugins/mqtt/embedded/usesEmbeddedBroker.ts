import type { Settings } from "../../../toolkit/core.ts"
import { mqttApiSettings } from "../emqx/settings.ts"
import { mqttSettings } from "../settings.ts"

/** Not beside an outside broker, and not on replicas, each of which would have a broker and messages of its own. */
export const usesEmbeddedBroker = (settings: Settings["Service"]): boolean =>
  mqttSettings.from(settings).url === undefined &&
  mqttApiSettings.from(settings).url === undefined &&
  settings.store.url === undefined
