import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

export interface Finding {
  readonly subject: string
  readonly ok: boolean
  /** What was found, and after a failure how to fix it. Holds no secret. */
  readonly detail: string
}

export const passed = (subject: string, detail: string): Finding => ({ subject, ok: true, detail })

export const failed = (subject: string, cause: string, fix?: string): Finding => ({
  subject,
  ok: false,
  detail: fix === undefined ? cause : `${cause.replace(/\.$/, "")}. ${fix}`,
})

const deadlineSeconds = 8

/** Bounds a probe, closes what it opened, and turns its failure into a finding. */
export const probing = <R>(
  subject: string,
  fix: string,
  probe: Effect.Effect<ReadonlyArray<Finding>, { readonly message: string }, R | Scope.Scope>,
) =>
  probe.pipe(
    Effect.scoped,
    Effect.catch(({ message }) => Effect.succeed([failed(subject, message, fix)])),
    Effect.timeoutOrElse({
      duration: `${deadlineSeconds} seconds`,
      orElse: () => Effect.succeed([failed(subject, `no answer within ${deadlineSeconds} s`, fix)]),
    }),
  )

/** A probe with one thing to say. */
export const check = <R>(
  subject: string,
  fix: string,
  probe: Effect.Effect<string, { readonly message: string }, R | Scope.Scope>,
) =>
  probing(
    subject,
    fix,
    Effect.map(probe, (detail) => [passed(subject, detail)]),
  )
