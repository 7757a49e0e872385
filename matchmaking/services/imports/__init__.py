"""Making a snapshot pool from HTCondor's dumps."""
