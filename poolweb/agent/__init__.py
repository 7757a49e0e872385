"""Runs jobs on a machine, and speaks only HTTP to the server. See docs/operations/machines.md."""
