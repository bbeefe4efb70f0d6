// Says which consumers lack proof of their health, and what to do about it.
import { quote } from "../../../lib/schema/nearest.ts"
import type { Doubt, Report } from "./problems.ts"

const maxNamed = 3

const sentences: Record<Doubt, (names: string) => string> = {
  waiting: (names) => `Messages wait, and it is too early to tell for ${names}. Check again in a minute.`,
  unproven: (names) =>
    `The broker's figures may hide unfinished work for ${names}. Waiting may not settle it: diagnose it, or see the consumer's own logs.`,
  unmeasured: (names) =>
    `There is no recent measurement of ${names}. A filter gets those that matter measured first.`,
}

export const countDoubts = (reports: ReadonlyArray<Report>, doubt: Doubt): number =>
  reports.reduce((total, { doubts }) => total + doubts[doubt].length, 0)

/** One hint, or none if no consumer is in that doubt. */
export const hintAbout = (reports: ReadonlyArray<Report>, doubt: Doubt): Array<string> => {
  const names = reports
    .flatMap(({ broker, doubts }) =>
      doubts[doubt]
        .slice(0, maxNamed)
        .map(({ name, source }) => `${quote(name)} of ${quote(source)} (${broker})`),
    )
    .slice(0, maxNamed)
  const others = countDoubts(reports, doubt) - names.length
  return names.length === 0
    ? []
    : [sentences[doubt](names.join(", ") + (others > 0 ? ` and ${others} more` : ""))]
}
