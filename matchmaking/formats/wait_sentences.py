"""Why a job waits, where no cycle could have said so."""

PAUSED = "The negotiator is not running, so no job is being matched."
RESTORED = "The pool was restored, so no job starts until its machines have reported."
UNSEEN = "Waiting for the next negotiation cycle."
