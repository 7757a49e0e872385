"""From a submit file and its uploads to queued jobs."""
