"""Finding jobs, and changing those that are queued."""
