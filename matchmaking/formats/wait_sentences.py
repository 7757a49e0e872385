"""Why a job waits, where no cycle could have said so. The pages and `poolweb q` share these."""

PAUSED = "The negotiator is not running, so no job is being matched."
UNSEEN = "Waiting for the next negotiation cycle."
