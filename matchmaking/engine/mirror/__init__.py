"""What may be sent to a live HTCondor pool, and in which words."""
