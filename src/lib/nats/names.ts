// Everything that mqdesk keeps in NATS is named so, which lets the NATS toolset keep out of it.
export const ownSubjectPrefix = "$MQDESK."
export const ownStreamPrefix = "MQDESK_"
