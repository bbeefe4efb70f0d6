import { coversByGlob, type Namespace } from "../../toolkit/Confinement.ts"

export const mailboxNamespace: Namespace = {
  plugin: "mailbox",
  noun: "mailbox",
  problemWith: (pattern) =>
    /^[a-z0-9*]+(\.[a-z0-9*]+)*$/.test(pattern)
      ? undefined
      : "use lowercase letters, digits and single inner dots, and * for any text, as in team.*",
  covers: coversByGlob,
}
