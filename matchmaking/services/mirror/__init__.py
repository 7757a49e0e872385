"""Following a live HTCondor pool, and keeping its policy. Its jobs are acted on in relay/."""
