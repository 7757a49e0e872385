"""Why a job waits, why a slot is idle, and why a job went where it did."""
