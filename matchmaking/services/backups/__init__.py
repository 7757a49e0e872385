"""Saving a whole server in one archive, and restoring it."""
