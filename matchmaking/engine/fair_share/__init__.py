"""Usage, priority and the share that each submitter deserves."""
