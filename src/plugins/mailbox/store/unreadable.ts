// What stands in for a mailbox or a message whose stored record can't be read.
import { StoreError } from "../../../toolkit/core.ts"

/** It names no mailbox, since whoever hears of it may have no right to the address. */
export const unreadableMailbox = new StoreError({ message: "the mailbox's stored record can't be read" })

/** Such a message is delivered with what is left of it, so that it holds up no other and can be deleted. */
export const unreadableTags: ReadonlyArray<string> = ["mqdesk:unreadable"]

export const mailboxPlace = (name: string) => ({ bucket: "mailboxes", key: name })

export const mailPlace = (uid: number, id: number) => ({ bucket: "mail", key: `${uid}.${id}` })
