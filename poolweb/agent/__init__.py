"""Runs jobs on an execute machine. It speaks only HTTP to the server; see docs/agent.md."""
